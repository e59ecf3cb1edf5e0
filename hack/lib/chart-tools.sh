# shellcheck shell=bash
# The programs that only the chart's tests need. Needs messages.sh and programs.sh.

readonly HELM3_VERSION=3.19.0

# The chart is for Helm 3 too, whichever Helm the clusters use.
helm3_path() {
  local prefix
  prefix=$(conda_prefix "kubernetes-helm=$HELM3_VERSION" || release_prefix helm "$HELM3_VERSION") ||
    die "Helm $HELM3_VERSION could not be installed"
  echo "$prefix/bin/helm"
}

promtool_path() {
  type -P promtool && return
  fill_cache debian/promtool unpack_promtool || die "no promtool on PATH, and apt could not fetch one"
  echo "$CACHE_DIR/debian/promtool/bin/promtool"
}

# Unpacked rather than installed: in older releases it comes with a server, which would be started.
unpack_promtool() (
  type -P apt-get >/dev/null && mkdir -p "$1/bin" && cd "$1" || exit
  if under_ci && ((EUID == 0)); then apt-get -qq update >&2; fi
  { apt-get -qq download promtool || apt-get -qq download prometheus; } &>/dev/null &&
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO ./usr/bin/promtool >bin/promtool &&
    chmod +x bin/promtool && rm ./*.deb
)
