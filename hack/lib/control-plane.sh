# shellcheck shell=bash
# etcd, kube-apiserver, kube-controller-manager and kube-scheduler for the cluster in CLUSTER_DIR.
# Needs addresses.sh, pki.sh, ports.sh and processes.sh.

# What a command is prefixed with to run in the cluster's network. Empty without a node.
IN_NETWORK=()

has_node() { [[ -d $CLUSTER_DIR/node ]]; }

configure_control_plane() {
  claim_port API_PORT
  claim_port ETCD_PORT
  claim_port ETCD_PEER_PORT
  echo "$API_PORT $ETCD_PORT $ETCD_PEER_PORT" >"$CLUSTER_DIR/ports"
  (
    umask 077
    create_control_plane_pki
    create_admin_credentials
  )
}

load_ports() { read -r API_PORT ETCD_PORT ETCD_PEER_PORT <"$CLUSTER_DIR/ports"; }

create_control_plane_pki() {
  local loopback=IP:127.0.0.1,DNS:localhost
  local service=IP:$KUBERNETES_SERVICE_IP,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc
  create_authority ca
  issue_server_certificate localhost $loopback
  issue_server_certificate apiserver "$loopback,$service,IP:$NODE_IP"
  issue_client_certificate apiserver-kubelet-client ca /O=system:masters/CN=apiserver-kubelet-client
  create_authority front-proxy-ca
  issue_client_certificate front-proxy-client front-proxy-ca /CN=front-proxy-client
  create_key service-accounts
  openssl pkey -pubout -in "$CLUSTER_DIR/pki/service-accounts.key" -out "$CLUSTER_DIR/pki/service-accounts.pub"
}

create_admin_credentials() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$CLUSTER_DIR/pki/tokens.csv"
  # For curl, to keep the token off its command line.
  echo "Authorization: Bearer $token" >"$CLUSTER_DIR/pki/admin.header"
  cat >"$CLUSTER_DIR/kubeconfig" <<YAML
apiVersion: v1
kind: Config
clusters:
  - name: plimsoll
    cluster:
      server: https://127.0.0.1:$API_PORT
      certificate-authority-data: $(openssl base64 -A -in "$CLUSTER_DIR/pki/ca.crt")
users:
  - name: admin
    user:
      token: "$token"
contexts:
  - name: plimsoll
    context: {cluster: plimsoll, user: admin}
current-context: plimsoll
YAML
}

# api_get PATH: cheaper to poll with than kubectl.
api_get() {
  "${IN_NETWORK[@]}" curl --disable --silent --fail --max-time 5 --cacert "$CLUSTER_DIR/pki/ca.crt" \
    --header "@$CLUSTER_DIR/pki/admin.header" "https://127.0.0.1:$API_PORT$1"
}

api_serves() { api_get "$1" >/dev/null; }

start_program() { start_process "$1" "${IN_NETWORK[@]}" "$CLUSTER_DIR/bin/$1" "${@:2}"; }

start_etcd() {
  local clients=http://127.0.0.1:$ETCD_PORT peers=http://127.0.0.1:$ETCD_PEER_PORT
  # A lone member still sits out an election timeout, hence the short one. etcd 3.4 asks for the
  # variable on arm64.
  ETCD_UNSUPPORTED_ARCH=arm64 start_program etcd --data-dir="$CLUSTER_DIR/etcd" --unsafe-no-fsync \
    --listen-client-urls="$clients" --advertise-client-urls="$clients" \
    --listen-peer-urls="$peers" --initial-advertise-peer-urls="$peers" --initial-cluster="default=$peers" \
    --heartbeat-interval=20 --election-timeout=100
  # The API server would back off for a second if its first connection failed.
  wait_for etcd 60 "${IN_NETWORK[@]}" curl --disable --silent --fail --max-time 5 --output /dev/null "$clients/health"
}

start_apiserver() {
  local pki=$CLUSTER_DIR/pki
  # Endpoints may not hold a loopback address.
  local network=(--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none)
  if has_node; then network=(--bind-address=0.0.0.0 --advertise-address="$NODE_IP"); fi

  # The taint that TaintNodesByCondition adds is only lifted by the node lifecycle controller.
  start_program kube-apiserver "${network[@]}" --secure-port="$API_PORT" \
    --etcd-servers="http://127.0.0.1:$ETCD_PORT" --service-cluster-ip-range="$SERVICE_CIDR" \
    --disable-admission-plugins=TaintNodesByCondition \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
    --authorization-mode=RBAC --token-auth-file="$pki/tokens.csv" --client-ca-file="$pki/ca.crt" \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$pki/service-accounts.pub" \
    --service-account-signing-key-file="$pki/service-accounts.key" \
    --kubelet-preferred-address-types=InternalIP --kubelet-certificate-authority="$pki/ca.crt" \
    --kubelet-client-certificate="$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key="$pki/apiserver-kubelet-client.key" \
    --proxy-client-cert-file="$pki/front-proxy-client.crt" --proxy-client-key-file="$pki/front-proxy-client.key" \
    --requestheader-client-ca-file="$pki/front-proxy-ca.crt" --requestheader-allowed-names=front-proxy-client \
    --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
    --requestheader-extra-headers-prefix=X-Remote-Extra-
  wait_for "the API server" 120 api_serves /readyz
}

start_controllers() {
  local common=(--kubeconfig="$CLUSTER_DIR/kubeconfig" --leader-elect=false --secure-port=0
    --kube-api-qps=500 --kube-api-burst=1000)
  # A simulated node sends no heartbeats, so nothing may judge nodes by them. The plugin folder is
  # created on start, by default under /usr.
  start_program kube-controller-manager "${common[@]}" --controllers='*,-node-lifecycle-controller' \
    --flex-volume-plugin-dir="$CLUSTER_DIR/volume-plugins" --root-ca-file="$CLUSTER_DIR/pki/ca.crt" \
    --service-account-private-key-file="$CLUSTER_DIR/pki/service-accounts.key"
  start_program kube-scheduler "${common[@]}"
  # No pod is admitted before its service account exists.
  wait_for "the controller manager" 120 api_serves /api/v1/namespaces/default/serviceaccounts/default
}
