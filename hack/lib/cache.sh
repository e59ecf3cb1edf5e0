# shellcheck shell=bash
# The per-user cache that installed programs and lock files live in. Needs messages.sh.

readonly CACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/plimsoll

# exclusively COMMAND...: runs COMMAND in a subshell while no other run is installing anything.
exclusively() {
  mkdir -p "$CACHE_DIR" || die "cannot create $CACHE_DIR; set XDG_CACHE_HOME to a writable folder"
  (flock 9 && "$@" 9>&-) 9>"$CACHE_DIR/install.lock"
}

is_cached() { [[ -e $CACHE_DIR/$1/.complete ]]; }

# fill_cache ENTRY INSTALLER ARGUMENT...: calls INSTALLER PREFIX ARGUMENT... unless ENTRY is cached.
fill_cache() { is_cached "$1" || exclusively fill_cache_entry "$@"; }

# A conda prefix cannot be moved, so an entry is built in place and marked once it is whole.
fill_cache_entry() {
  local entry=$1 prefix=$CACHE_DIR/$1 installer=$2
  shift 2
  is_cached "$entry" && return # Another run held the lock first.
  rm -rf "$prefix"
  if ! "$installer" "$prefix" "$@"; then
    rm -rf "$prefix"
    return 1
  fi
  touch "$prefix/.complete"
}
