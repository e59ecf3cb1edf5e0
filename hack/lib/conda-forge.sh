# shellcheck shell=bash
# Installing from conda-forge with whichever client the user has. Needs messages.sh and cache.sh.

# conda_prefix PACKAGE=VERSION: prints the prefix that holds the package, installing it on first use.
conda_prefix() {
  local entry=conda-forge/${1/=/-} client
  if ! is_cached "$entry"; then
    client=$(type -P micromamba || type -P mamba || type -P conda) || return
    fill_cache "$entry" conda_create "$client" "$1" || return
  fi
  echo "$CACHE_DIR/$entry"
}

conda_create() {
  local prefix=$1 client=$2 package=$3 output
  say "Installing $package from conda-forge into $prefix"
  if ! output=$(CONDA_PKGS_DIRS=$CACHE_DIR/conda-forge/packages "$client" create --yes --quiet \
    --prefix "$prefix" --override-channels --channel conda-forge "$package" 2>&1 </dev/null); then
    say "${client##*/} could not install $package:"
    tail -n 10 <<<"$output" >&2
    return 1
  fi
}
