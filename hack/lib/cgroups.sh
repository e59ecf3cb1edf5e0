# shellcheck shell=bash
# The node's own cgroup subtree, on cgroup v1 or v2. The folders made for it are listed in
# CLUSTER_DIR/node/cgroups. Needs messages.sh.

readonly CGROUP_ROOT=/sys/fs/cgroup

has_cgroup_v2() { [[ -e $CGROUP_ROOT/cgroup.controllers ]]; }

cgroups_are_writable() {
  if has_cgroup_v2; then [[ -w $CGROUP_ROOT ]]; else [[ -w $CGROUP_ROOT/memory ]]; fi
}

# Prints "controllers path" for each v1 hierarchy that this process is in and that is mounted.
v1_hierarchies() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    if [[ -n $controllers && -d $CGROUP_ROOT/${controllers#name=} ]]; then echo "$controllers $path"; fi
  done </proc/self/cgroup
}

# enter_new_cgroups NAME: moves this shell into them.
enter_new_cgroups() {
  local name=$1 controllers path
  if has_cgroup_v2; then
    # On v2 only the top cgroup may both hold processes and give controllers to children.
    delegate_controllers
    enter_new_cgroup "$CGROUP_ROOT/$name"
  else
    # Below the caller's cgroups, so that its limits cover the pods.
    while read -r controllers path; do
      enter_new_cgroup "$CGROUP_ROOT/${controllers#name=}${path%/}/$name"
    done <<<"$(v1_hierarchies)"
  fi
}

enter_new_cgroup() {
  local cgroup=$1 setting
  echo "$cgroup" >>"$CLUSTER_DIR/node/cgroups"
  mkdir "$cgroup"
  # A v1 cpuset starts empty and takes no process until it is filled.
  if ! has_cgroup_v2 && [[ -e $cgroup/cpuset.cpus ]]; then
    for setting in cpuset.cpus cpuset.mems; do cat "${cgroup%/*}/$setting" >"$cgroup/$setting"; done
  fi
  echo $$ >"$cgroup/cgroup.procs"
}

# Gives the children of the top v2 cgroup the controllers that the kubelet uses.
delegate_controllers() {
  local controller
  for controller in cpu cpuset hugetlb io memory pids; do
    grep -qw $controller $CGROUP_ROOT/cgroup.controllers || continue
    echo +$controller >$CGROUP_ROOT/cgroup.subtree_control ||
      die "cannot delegate the cgroup controller $controller; is this a container with processes in its top cgroup?"
  done
}

# In new cgroup and mount namespaces, makes the node's subtree all that can be seen.
mount_own_cgroups() {
  if has_cgroup_v2; then mount_own_v2_cgroup; else mount_own_v1_cgroups; fi
}

mount_own_v2_cgroup() {
  umount --lazy $CGROUP_ROOT
  mount -t cgroup2 cgroup2 $CGROUP_ROOT
  # This top is not the real one, so it must be empty before it can delegate.
  mkdir $CGROUP_ROOT/init
  echo $$ >$CGROUP_ROOT/init/cgroup.procs
  delegate_controllers
}

mount_own_v1_cgroups() {
  local hierarchies controllers options folder controller
  hierarchies=$(v1_hierarchies)
  mount -t tmpfs tmpfs $CGROUP_ROOT
  while read -r controllers _; do
    folder=${controllers#name=} options=$controllers
    [[ $controllers != name=* ]] || options=none,$controllers
    mkdir "$CGROUP_ROOT/$folder"
    mount -t cgroup -o "$options" cgroup "$CGROUP_ROOT/$folder"
    [[ $folder == *,* ]] || continue
    for controller in ${folder//,/ }; do ln -s "$folder" "$CGROUP_ROOT/$controller"; done
  done <<<"$hierarchies"
}

# A cgroup can go only once its processes have, so this also waits for the node to be dead.
remove_cgroups() {
  local list=$CLUSTER_DIR/node/cgroups cgroup deadline=$((SECONDS + 30))
  [[ -e $list ]] || return 0
  while read -r cgroup; do
    while [[ -d $cgroup ]]; do
      ((SECONDS < deadline)) || die "cannot remove the cgroup $cgroup"
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
    done
  done <"$list"
  rm -f "$list"
}
