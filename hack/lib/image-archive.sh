# shellcheck shell=bash
# Building images without a container engine. Needs platform.sh, and jq.

# image_archive ROOTFS IMAGE USER ENTRYPOINT...: prints a one-layer archive in the format of `docker save`.
image_archive() (
  set -e
  rootfs=$1 image=$2 user=$3
  shift 3
  [[ -d $rootfs ]] || die "cannot make $image: $rootfs is not a folder"
  parts=$(mktemp -d)
  trap 'rm -r "$parts"' EXIT

  # The same files give the same image, whoever builds it and when.
  tar -C "$rootfs" --owner=0 --group=0 --numeric-owner --sort=name --mtime=@0 -cf "$parts/layer.tar" .
  digest=$(sha256sum <"$parts/layer.tar")
  jq -n --arg architecture "$(go_architecture)" --arg user "$user" --arg layer "sha256:${digest%% *}" '{
    architecture: $architecture,
    os: "linux",
    config: {User: $user, Entrypoint: $ARGS.positional, Env: ["PATH=/bin"]},
    rootfs: {type: "layers", diff_ids: [$layer]}
  }' --args -- "$@" >"$parts/config.json"
  jq -n --arg image "$image" '[{Config: "config.json", RepoTags: [$image], Layers: ["layer.tar"]}]' \
    >"$parts/manifest.json"
  tar -C "$parts" -cf - config.json layer.tar manifest.json
)
