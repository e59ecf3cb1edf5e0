# shellcheck shell=bash
# Building images without a container engine. Needs platform.sh, and jq.

# image_archive ROOTFS IMAGE ENTRYPOINT...: prints a one-layer archive in the format of `docker save`.
image_archive() (
  set -e
  rootfs=$1 image=$2
  shift 2
  [[ -d $rootfs ]] || die "cannot make $image: $rootfs is not a folder"
  parts=$(mktemp -d)
  trap 'rm -r "$parts"' EXIT

  tar -C "$rootfs" --owner=0 --group=0 --numeric-owner -cf "$parts/layer.tar" .
  digest=$(sha256sum <"$parts/layer.tar")
  jq -n --arg architecture "$(go_architecture)" --arg layer "sha256:${digest%% *}" '{
    architecture: $architecture,
    os: "linux",
    config: {Entrypoint: $ARGS.positional, Env: ["PATH=/bin"]},
    rootfs: {type: "layers", diff_ids: [$layer]}
  }' --args -- "$@" >"$parts/config.json"
  jq -n --arg image "$image" '[{Config: "config.json", RepoTags: [$image], Layers: ["layer.tar"]}]' \
    >"$parts/manifest.json"
  tar -C "$parts" -cf - config.json layer.tar manifest.json
)
