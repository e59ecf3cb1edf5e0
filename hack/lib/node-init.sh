#!/usr/bin/env bash
# Process 1 of a node, which node.sh starts in new namespaces: node-init.sh CLUSTER_DIR
set -euo pipefail

# shellcheck source=messages.sh
source "${BASH_SOURCE[0]%/*}/messages.sh"
# shellcheck source=addresses.sh
source "${BASH_SOURCE[0]%/*}/addresses.sh"
# shellcheck source=cgroups.sh
source "${BASH_SOURCE[0]%/*}/cgroups.sh"

(($$ == 1)) || die "only hack/cluster.sh may start this: it would remount the machine's folders"
readonly CLUSTER_DIR=$1 NODE_DIR=$1/node

create_network() {
  echo "$NODE_NAME" >/proc/sys/kernel/hostname
  ip link set lo up
  ip link add node0 type bridge
  ip address add "$NODE_IP/24" dev node0
  ip link set node0 up
  ip route add default dev node0 # A Service's address needs a route before iptables rewrites it.
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# The kubelet changes these machine-wide settings unless it finds them set, so it is shown copies.
shield_kernel_settings() {
  local setting key copy
  mkdir "$NODE_DIR/sysctl"
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    key=${setting%=*}
    copy=$NODE_DIR/sysctl/${key//\//.}
    echo "${setting#*=}" >"$copy"
    [[ ! -e /proc/sys/$key ]] || mount --bind "$copy" "/proc/sys/$key"
  done
}

# Several paths in these folders cannot be configured, and a real node on this machine may use them.
replace_state_folders() {
  local folder
  mount -t tmpfs tmpfs /run
  for folder in /var/lib /var/log; do
    mkdir -p "$NODE_DIR$folder"
    mount --bind "$NODE_DIR$folder" $folder
  done
  mount --make-rshared /
}

start_daemon() { "$@" >"$CLUSTER_DIR/logs/node-${1##*/}.log" 2>&1 & }

# A cgroup namespace is rooted where its creator is, so the move comes first.
if [[ ${2:-} != --in-cgroups ]]; then
  enter_new_cgroups "plimsoll-$(</proc/sys/kernel/random/uuid)"
  exec unshare --cgroup "$0" "$CLUSTER_DIR" --in-cgroups
fi

mount_own_cgroups
create_network
shield_kernel_settings
replace_state_folders
touch "$NODE_DIR/isolated"

start_daemon containerd --config "$NODE_DIR/containerd.toml"
until [[ -e $NODE_DIR/start-kubelet ]]; do
  kill -0 $! 2>/dev/null || die "containerd exited"
  sleep 0.1
done
start_daemon "$CLUSTER_DIR/bin/kubelet" --kubeconfig="$CLUSTER_DIR/kubeconfig" \
  --config="$NODE_DIR/kubelet.yaml" --node-ip="$NODE_IP"
# The zeros leave the machine-wide conntrack settings alone.
start_daemon "$CLUSTER_DIR/bin/kube-proxy" --kubeconfig="$CLUSTER_DIR/kubeconfig" \
  --cluster-cidr="$POD_CIDR" --oom-score-adj=0 --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0

wait -n || true
die "containerd, the kubelet or kube-proxy exited"
