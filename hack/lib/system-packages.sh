# shellcheck shell=bash
# Programs that come from the distribution. Needs messages.sh and cache.sh.

# Prints the folder of the CNI plugins, which distributions disagree on.
cni_plugin_dir() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ -x $dir/bridge && -x $dir/host-local && -x $dir/loopback ]] && echo "$dir" && return
  done
  return 1
}

# Prints the path of a busybox that runs in an image without libraries.
static_busybox() {
  local path
  for path in $(type -aP busybox busybox.static); do
    ldd "$path" &>/dev/null || { echo "$path" && return; }
  done
  return 1
}

# Packages go by Debian's names, but count as present however their programs were installed.
has_package() {
  case $1 in
    busybox-static) static_busybox ;;
    containerd) type -P containerd && type -P ctr ;;
    containernetworking-plugins) cni_plugin_dir ;;
    iproute2) type -P ip ;;
    libc6-dev) [[ -e /usr/include/stdio.h ]] ;;
    *) type -P "$1" ;;
  esac >/dev/null
}

# missing_packages PACKAGE...: prints those that are absent, on one line.
missing_packages() {
  local package missing=()
  for package; do has_package "$package" || missing+=("$package"); done
  echo "${missing[*]}"
}

# offer_packages PACKAGE...: installs the absent ones if permitted. Succeeds if all are then present.
offer_packages() {
  local missing
  read -ra missing <<<"$(missing_packages "$@")"
  ((${#missing[@]})) || return 0
  type -P apt-get >/dev/null &&
    permitted "Install ${missing[*]} system-wide with apt?" &&
    exclusively apt_install "${missing[@]}" &&
    [[ -z $(missing_packages "$@") ]]
}

require_packages() {
  offer_packages "$@" || die "missing packages (by their Debian names): $(missing_packages "$@")"
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  say "Installing $* with apt"
  "${apt[@]}" update >&2 </dev/null &&
    "${apt[@]}" install --yes --no-install-recommends "$@" >&2 </dev/null
}
