# shellcheck shell=bash
# A real node for the cluster in CLUSTER_DIR, seen from outside; node-init.sh is the inside.
# Needs control-plane.sh, image-archive.sh and system-packages.sh.

readonly BUSYBOX_IMAGE=local/busybox:1

configure_node() {
  mkdir -p "$CLUSTER_DIR/node/cni"
  issue_server_certificate kubelet "IP:$NODE_IP,DNS:$NODE_NAME"
  write_runtime_config
  write_kubelet_config
}

write_runtime_config() {
  cat >"$CLUSTER_DIR/node/cni/10-pods.conflist" <<JSON
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge",
    "isGateway": true,
    "hairpinMode": true,
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR"}]], "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
JSON
  # Lowering an OOM score takes CAP_SYS_RESOURCE, which root in a sandbox may lack. So containerd,
  # the kubelet and kube-proxy are each told not to.
  cat >"$CLUSTER_DIR/node/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$BUSYBOX_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$(cni_plugin_dir)"
conf_dir = "$CLUSTER_DIR/node/cni"
TOML
}

write_kubelet_config() {
  # There is no cluster DNS, and the machine's resolver is out of reach.
  echo "nameserver 127.0.0.1" >"$CLUSTER_DIR/node/resolv.conf"
  cat >"$CLUSTER_DIR/node/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: "$CLUSTER_DIR/pki/kubelet.crt"
tlsPrivateKeyFile: "$CLUSTER_DIR/pki/kubelet.key"
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: "$CLUSTER_DIR/pki/ca.crt"}
authorization: {mode: Webhook}
resolvConf: "$CLUSTER_DIR/node/resolv.conf"
volumePluginDir: "$CLUSTER_DIR/volume-plugins"
failSwapOn: false
oomScoreAdj: 0
# A nearly full disk must neither evict pods nor delete images that cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
YAML
}

# Starts containerd in new namespaces. When the process "node" dies, the kernel ends all that is in them.
start_node_runtime() {
  start_process node unshare --pid --fork --kill-child --mount-proc --net --uts --ipc \
    "${BASH_SOURCE[0]%/*}/node-init.sh" "$CLUSTER_DIR"
  wait_for "the node's namespaces" 60 test -e "$CLUSTER_DIR/node/isolated"
  use_node_network
}

use_node_network() {
  local pid
  pid=$(process_id node) || die "the node of the cluster in $CLUSTER_DIR is not running"
  # shellcheck disable=SC2034 # Read in control-plane.sh.
  IN_NETWORK=(nsenter "--net=/proc/$pid/ns/net")
}

# Tells node-init.sh to go on. A kubelet started before the API server is up would back off for seconds.
start_kubelet() {
  wait_for containerd 60 containerd_answers
  load_busybox
  touch "$CLUSTER_DIR/node/start-kubelet"
}

wait_for_node() { wait_for "the node to be Ready" 120 node_is_ready; }

node_is_ready() {
  [[ $(api_get "/api/v1/nodes/$NODE_NAME" | jq -r '.status.conditions[]? | select(.type == "Ready").status') == True ]]
}

node_ctr() {
  local namespaces
  namespaces=/proc/$(process_id node)/ns
  nsenter --mount="$namespaces/mnt" --pid="$namespaces/pid_for_children" \
    ctr --address /run/containerd/containerd.sock --namespace k8s.io "$@"
}

containerd_answers() { node_ctr --connect-timeout 1s version &>/dev/null; }

# Reads an image archive from stdin.
import_image() { node_ctr images import - >/dev/null; }

# The image sleeps by default, so it also serves as every pod's sandbox.
load_busybox() {
  local rootfs=$CLUSTER_DIR/node/busybox
  install -d -m 755 "$rootfs" "$rootfs/bin"
  install -d -m 1777 "$rootfs/tmp"
  install "$(static_busybox)" "$rootfs/bin/busybox"
  "$rootfs/bin/busybox" --install "$rootfs/bin"
  image_archive "$rootfs" $BUSYBOX_IMAGE 0:0 /bin/sleep 2147483647 | import_image
}
