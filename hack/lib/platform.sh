# shellcheck shell=bash
# The machines that a local cluster runs on. Needs messages.sh.

# Prints the processor's name as release files and images spell it.
go_architecture() {
  case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64 | arm64) echo arm64 ;;
    *) die "unsupported processor $(uname -m): a local cluster needs amd64 or arm64" ;;
  esac
}

require_supported_platform() {
  [[ $(uname -s) == Linux ]] || die "a local cluster needs Linux, and this is $(uname -s)"
  go_architecture >/dev/null
}
