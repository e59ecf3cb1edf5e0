# shellcheck shell=bash
# Python for the benchmark, and its linters. Needs messages.sh and programs.sh.

readonly PYTHON_OLDEST_VERSION=3.11 RUFF_VERSION=0.16.9 MYPY_VERSION=2.3.0

python_path() {
  local found prefix
  if found=$(python3 --version 2>/dev/null) &&
    (($(minor_release "$found") >= $(minor_release "$PYTHON_OLDEST_VERSION"))); then
    type -P python3
  elif prefix=$(conda_prefix "python=$PYTHON_OLDEST_VERSION"); then
    echo "$prefix/bin/python3"
  else
    die "Python $PYTHON_OLDEST_VERSION or later is needed"
  fi
}

# python_linter_path ruff|mypy: always the pinned one, since each release finds other faults.
python_linter_path() {
  local program=$1 version=$RUFF_VERSION prefix python
  [[ $program == ruff ]] || version=$MYPY_VERSION
  if ! prefix=$(conda_prefix "$program=$version"); then
    prefix=$CACHE_DIR/pip/$program-$version
    python=$(python_path) || return
    fill_cache "pip/$program-$version" pip_install "$python" "$program==$version" ||
      die "$program $version could not be installed; that takes conda, or Python's venv module"
  fi
  echo "$prefix/bin/$program"
}

pip_install() {
  local prefix=$1 python=$2 requirement=$3
  say "Installing $requirement with pip into $prefix"
  "$python" -m venv "$prefix" >&2 &&
    "$prefix/bin/pip" install --quiet --disable-pip-version-check "$requirement" >&2 </dev/null
}
