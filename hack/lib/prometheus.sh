# shellcheck shell=bash
# Prometheus and promtool: from PATH, else from the distribution, else from their makers.
# conda-forge has no promtool. Needs messages.sh and programs.sh.

readonly PROMETHEUS_RELEASE_VERSION=3.5.0

# prometheus_path prometheus|promtool
prometheus_path() {
  local program=$1 prefix=$CACHE_DIR/debian/$1
  type -P "$program" && return
  fill_cache "debian/$program" unpack_prometheus "$program" ||
    prefix=$(release_prefix "$program" "$PROMETHEUS_RELEASE_VERSION") ||
    die "no $program on PATH, and it could not be installed"
  echo "$prefix/bin/$program"
}

# Unpacked rather than installed, which would start a server. Older releases have both in one package.
unpack_prometheus() (
  type -P apt-get >/dev/null && mkdir -p "$1/bin" && cd "$1" || exit
  if under_ci && ((EUID == 0)); then apt-get -qq update >&2; fi
  { apt-get -qq download "$2" || apt-get -qq download prometheus; } &>/dev/null &&
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/bin/$2" >"bin/$2" &&
    chmod +x "bin/$2" && rm ./*.deb
)
