#!/usr/bin/env bash
# Shows Plimsoll resizing a starved and an oversized workload on a throwaway cluster.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: hack/demo.sh [--real | --simulated]

Builds Plimsoll, runs it on a throwaway cluster, and prints two workloads' requests before and
after. Fails unless they were resized. Uses a real node if it can, and otherwise a simulated one.

  --real       fail rather than simulate the node
  --simulated  simulate the node, which needs no root
TEXT
}

ROOT=$(realpath "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/..")
readonly ROOT LIB=$ROOT/hack/lib CLUSTER=$ROOT/hack/cluster.sh
# shellcheck source-path=SCRIPTDIR/lib
{
  source "$LIB/messages.sh"
  source "$LIB/cgroups.sh"
  source "$LIB/node-requirements.sh"
  source "$LIB/ports.sh"
  source "$LIB/processes.sh"
  source "$LIB/programs.sh"
  source "$LIB/rust-toolchain.sh"
}

readonly RESIZE_TIMEOUT=180 POLL_INTERVAL=1

# A minute of history narrows the bounds as far as a day normally does. The floors are lowered to
# just under the starved pods' requests, so that only measured usage can get them evicted.
readonly RECOMMENDER_FLAGS=(
  --recommender-interval=3s --confidence-interval-cpu=1m --confidence-interval-memory=1m
  --pod-recommendation-min-cpu-millicores=10 --pod-recommendation-min-memory-mb=16
)
readonly UPDATER_FLAGS=(--updater-interval=3s)

step() { say "[$(printf %3d $SECONDS) s] $*"; }

in_cluster() { "$CLUSTER" exec "$CLUSTER_DIR" "$@"; }

# start_cluster [--node]. It lives until this script closes the pipe to it, at the latest by dying.
start_cluster() {
  local answer
  CLUSTER_DIR=$(mktemp -d -t plimsoll-demo.XXXXXX)
  coproc KEEPER { exec "$CLUSTER" run "$@" "$CLUSTER_DIR"; }
  KEEPER_ID=$!
  if ! read -r -u "${KEEPER[0]:-}" answer || [[ $answer != ready ]]; then
    stop_cluster
    return 1
  fi
}

# The components are recorded among the cluster's processes, and so stop with it.
stop_cluster() {
  [[ -n ${KEEPER_ID:-} ]] || return 0
  kill "$KEEPER_ID" 2>/dev/null || true
  wait "$KEEPER_ID" || true
  KEEPER_ID=
  rm -rf "$CLUSTER_DIR"
}

start_real_cluster() {
  step "Starting a cluster with a real kubelet and real containers"
  start_cluster --node
}

start_simulated_cluster() {
  step "Starting a real control plane with a SIMULATED node: no container runs, and usage is made up"
  start_cluster || die "the cluster did not start"
  start_binary simulated-node --tls-cert-file="$CLUSTER_DIR/pki/localhost.crt" \
    --tls-private-key="$CLUSTER_DIR/pki/localhost.key"
}

start_best_cluster() {
  local wanted=$1 obstacle
  if [[ $wanted != --simulated ]]; then
    obstacle=$(node_obstacle)
    [[ -z $obstacle ]] && start_real_cluster && return
    obstacle=${obstacle:-it failed to start}
    [[ $wanted != --real ]] || die "cannot use a real node: $obstacle"
    step "Cannot use a real node: $obstacle"
  fi
  start_simulated_cluster
}

# start_binary NAME FLAG... NAMESPACE is where the updater and admission share a Lease.
start_binary() {
  NAMESPACE=kube-system start_process "$1" "$CLUSTER" exec "$CLUSTER_DIR" \
    "$CARGO_TARGET_DIR/debug/$1" --kubeconfig="$CLUSTER_DIR/kubeconfig" "${@:2}"
}

# start_component NAME FLAG...
start_component() {
  local port
  claim_port port
  start_binary "$@" --address="127.0.0.1:$port"
  wait_for "$1 to be ready" 60 in_cluster curl --disable --silent --fail --max-time 5 \
    --output /dev/null "http://127.0.0.1:$port/readyz"
}

start_plimsoll() {
  local webhook_port pki=$CLUSTER_DIR/pki
  claim_port webhook_port
  start_component plimsoll-admission --bind-address=127.0.0.1 --port="$webhook_port" \
    --register-by-url --webhook-address=https://127.0.0.1 --webhook-port="$webhook_port" \
    --tls-cert-file="$pki/localhost.crt" --tls-private-key="$pki/localhost.key" --client-ca-file="$pki/ca.crt"
  start_component plimsoll-recommender "${RECOMMENDER_FLAGS[@]}"
  start_component plimsoll-updater "${UPDATER_FLAGS[@]}"
}

deploy_workloads() {
  in_cluster kubectl apply --server-side -f "$ROOT/charts/plimsoll/crds" >/dev/null
  in_cluster kubectl wait --for=condition=Established crd --all >/dev/null
  in_cluster kubectl apply -f "$ROOT/examples/starved.yaml" -f "$ROOT/examples/oversized.yaml" >/dev/null
  wait_for "the workloads to run" 90 workloads_run
}

workloads_run() {
  in_cluster kubectl wait --for=condition=Available --timeout=0 deployment/starved deployment/oversized &>/dev/null
}

# record_requests before|after, in the form that requests.awk reads.
record_requests() {
  local requests='.spec.containers[0].resources.requests'
  in_cluster kubectl get pods --no-headers --output \
    "custom-columns=:.metadata.labels.app,:.metadata.name,:.status.phase,:$requests.cpu,:$requests.memory" \
    >"$CLUSTER_DIR/$1"
}

# report verdict|table
report() { awk -v report="$1" -f "$LIB/requests.awk" "$CLUSTER_DIR/before" "$CLUSTER_DIR/after"; }

pods_are_resized() { record_requests after && report verdict; }

show_outcome() {
  echo
  report table
  echo
}

explain_failure() {
  show_outcome
  in_cluster kubectl get verticalpodautoscalers >&2 || true
  in_cluster kubectl events | tail -n 15 >&2 || true
}

wanted=${1:-}
case $#:$wanted in
  0: | 1:--real | 1:--simulated) ;;
  1:-h | 1:--help) usage && exit ;;
  *)
    say "${0##*/}: unexpected arguments: $*"
    usage >&2
    exit 2
    ;;
esac

require_supported_platform
require_rust
control_plane_programs >/dev/null
say "Building Plimsoll"
(cd "$ROOT" && cargo build --locked --workspace --bins)

SECONDS=0
exit_on_signals
trap 'ignore_signals; stop_cluster' EXIT
start_best_cluster "$wanted"

step "Deploying examples/starved.yaml and examples/oversized.yaml"
deploy_workloads
record_requests before

step "Starting admission, the recommender and the updater"
start_plimsoll

step "Waiting for new pods. Time is sped up: a minute of usage counts as a day, and passes run every 3 s"
if ! (wait_for "the pods to be resized" $RESIZE_TIMEOUT pods_are_resized); then
  explain_failure
  die "the pods were not resized"
fi
show_outcome
step "Every starved pod grew and every oversized pod shrank"
