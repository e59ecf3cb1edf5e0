# shellcheck shell=bash
# Whether this machine can run a real node. Needs cgroups.sh and system-packages.sh.

readonly NODE_PACKAGES=(containerd runc containernetworking-plugins busybox-static iproute2 iptables jq)

# Prints what stands in the way of a real node, or nothing. Offers to install missing packages.
node_obstacle() {
  if ((EUID != 0)); then
    echo "it needs root"
  elif ! unshare --pid --fork --mount-proc --net --cgroup true 2>/dev/null; then
    echo "creating namespaces is not permitted here"
  elif ! cgroups_are_writable; then
    echo "$CGROUP_ROOT is not writable"
  elif ! offer_packages "${NODE_PACKAGES[@]}"; then
    echo "packages are missing (by their Debian names): $(missing_packages "${NODE_PACKAGES[@]}")"
  fi
}
