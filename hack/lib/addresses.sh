# shellcheck shell=bash disable=SC2034 # The files that source this one read the values.
# A cluster's own addresses. They exist only in the node's network namespace, which has no way out.

readonly NODE_NAME=node1 NODE_IP=10.99.0.1 POD_CIDR=10.244.0.0/24
readonly SERVICE_CIDR=10.96.0.0/24 KUBERNETES_SERVICE_IP=10.96.0.1
