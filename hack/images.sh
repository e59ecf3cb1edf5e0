#!/usr/bin/env bash
# Makes the three components' images as archives, with no container engine.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: hack/images.sh [--registry PREFIX] [--tag TAG] [--binaries DIR] [--output DIR]

Writes plimsoll-recommender.tar, plimsoll-updater.tar and plimsoll-admission.tar in the format of
`docker save`, for this machine's processor, and prints their paths.

  --registry PREFIX  name the images PREFIX/plimsoll-COMPONENT [default: no prefix]
  --tag TAG          their tag [default: the chart's appVersion]
  --binaries DIR     take the binaries from DIR [default: make a release build]
  --output DIR       where the archives go [default: target/images]
TEXT
}

ROOT=$(realpath "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/..")
readonly ROOT LIB=$ROOT/hack/lib
# shellcheck source-path=SCRIPTDIR/lib
{
  source "$LIB/messages.sh"
  source "$LIB/image-archive.sh"
  source "$LIB/programs.sh"
  source "$LIB/rust-toolchain.sh"
}

readonly PROGRAMS=(plimsoll-recommender plimsoll-updater plimsoll-admission)
# As in the Dockerfile. The kubelet can tell only from a number that a user is not root.
readonly IMAGE_USER=65532:65532

misuse() {
  say "${0##*/}: $*"
  usage >&2
  exit 2
}

registry='' binaries='' output=${CARGO_TARGET_DIR:-$ROOT/target}/images
tag=$(sed -n 's/^appVersion: "\(.*\)"/\1/p' "$ROOT/charts/plimsoll/Chart.yaml")
while (($#)); do
  case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --registry | --tag | --binaries | --output)
      [[ -n ${2:-} ]] || misuse "$1 needs a value"
      printf -v "${1#--}" %s "$2"
      shift 2
      ;;
    *) misuse "unexpected argument $1" ;;
  esac
done
[[ $tag =~ ^[[:alnum:]_][[:alnum:]_.-]{0,127}$ ]] || misuse "--tag: $tag is not a valid tag"
[[ $registry =~ ^([[:alnum:].-]+(:[0-9]+)?(/[a-z0-9._-]+)*/?)?$ ]] ||
  misuse "--registry: $registry is not of the form HOST[:PORT][/PATH]"

[[ $(uname -s) == Linux ]] || die "the images hold Linux binaries; on $(uname -s), use the Dockerfile"
require_packages jq
if [[ -z $binaries ]]; then
  require_rust
  (cd "$ROOT" && cargo build --locked --release)
  binaries=$CARGO_TARGET_DIR/release
fi
for program in "${PROGRAMS[@]}"; do
  [[ -f $binaries/$program && -x $binaries/$program ]] || die "--binaries: there is no $program in $binaries"
done

mkdir -p "$output" || die "--output: cannot create $output"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for program in "${PROGRAMS[@]}"; do
  "$LIB/image-root.sh" "$binaries/$program" "$scratch/$program"
  image_archive "$scratch/$program" "${registry:+${registry%/}/}$program:$tag" $IMAGE_USER "/bin/$program" \
    >"$scratch/archive"
  mv "$scratch/archive" "$output/$program.tar"
  echo "$output/$program.tar"
done
