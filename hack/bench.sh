#!/usr/bin/env bash
# Measures what Plimsoll costs. A benchmark, not a test: no figure makes it fail. See --help.
set -euo pipefail

ROOT=$(realpath "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/..")
readonly ROOT LIB=$ROOT/hack/lib
# shellcheck source-path=SCRIPTDIR/lib
{
  source "$LIB/messages.sh"
  source "$LIB/cgroups.sh"
  source "$LIB/node-requirements.sh"
  source "$LIB/programs.sh"
  source "$LIB/python.sh"
  source "$LIB/rust-toolchain.sh"
}

require_supported_platform
python=$(python_path)
if [[ " $* " != *" --help "* && " $* " != *" -h "* ]]; then
  [[ " $*" == *" --binaries"* ]] || require_rust
  require_packages openssl wrk
  for program in etcd kube-apiserver kubectl; do
    path=$(program_path $program)
    PATH=${path%/*}:$PATH
  done
  [[ -n $(node_obstacle) ]] || node_programs >/dev/null
  for program in prometheus promtool; do
    path=$("$ROOT/hack/program.sh" $program)
    PATH=$PATH:${path%/*}
  done
fi
exec "$python" -B "$ROOT/hack/bench/main.py" "$@"
