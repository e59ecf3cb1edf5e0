# shellcheck shell=bash
# Choosing ports while other clusters do the same. Needs messages.sh and cache.sh.

# claim_port VARIABLE: sets it to a free port.
#
# The ports lie below the range that the kernel hands out by itself. The claim is a lock that the
# processes started from here on inherit, so it also holds while a server is starting or stopped.
claim_port() {
  local candidate lock
  mkdir -p "$CACHE_DIR/ports" || die "cannot create $CACHE_DIR; set XDG_CACHE_HOME to a writable folder"
  for _ in {1..200}; do
    candidate=$((20000 + RANDOM % 4000))
    exec {lock}>"$CACHE_DIR/ports/$candidate"
    if flock --nonblock "$lock" && ! port_in_use "$candidate"; then
      printf -v "$1" %d "$candidate"
      return
    fi
    exec {lock}>&-
  done
  die "found no free port between 20000 and 23999"
}

port_in_use() { grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6; }
