# shellcheck shell=bash
# The background processes of the cluster in CLUSTER_DIR: NAME logs to logs/NAME.log and is
# recorded in pids/NAME. Needs messages.sh.

# Prints a live process's start time, which tells it from a later one with the same id.
start_time() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  # A zombie holds on to its ports and files until its last thread is gone.
  [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

# start_process NAME COMMAND...: in a session of its own, so that it outlives the caller's terminal.
start_process() {
  local name=$1
  shift
  setsid "$@" >>"$CLUSTER_DIR/logs/$name.log" 2>&1 </dev/null &
  disown $!
  echo "$! $(start_time $!)" >"$CLUSTER_DIR/pids/$name"
}

# process_id NAME: prints its id, and fails unless it is running.
process_id() {
  local pid started
  { read -r pid started <"$CLUSTER_DIR/pids/$1"; } 2>/dev/null &&
    [[ -n $started && $(start_time "$pid") == "$started" ]] &&
    echo "$pid"
}

is_running() { process_id "$1" >/dev/null; }

process_names() { ls "$CLUSTER_DIR/pids"; }

# stop_processes NAME...: with SIGKILL, since nothing in a throwaway cluster is worth draining.
stop_processes() {
  local name pid deadline=$((SECONDS + 30))
  for name; do
    if pid=$(process_id "$name"); then kill -KILL "$pid" 2>/dev/null || true; fi
  done
  for name; do
    while is_running "$name"; do
      ((SECONDS < deadline)) || die "$name is still running 30 s after SIGKILL"
      sleep 0.05
    done
    rm -f "$CLUSTER_DIR/pids/$name"
  done
}

# wait_for WHAT SECONDS COMMAND...: polls until COMMAND succeeds, and gives up at once if a process dies.
wait_for() {
  local what=$1 limit=$2 deadline=$((SECONDS + $2)) record
  shift 2
  until "$@"; do
    for record in "$CLUSTER_DIR"/pids/*; do
      [[ -e $record ]] || die "the cluster was stopped during the wait for $what"
      is_running "${record##*/}" || give_up "${record##*/} exited during the wait for $what" "${record##*/}"
    done
    ((SECONDS < deadline)) || give_up "waited $limit s in vain for $what"
    sleep "${POLL_INTERVAL:-0.1}"
  done
}

# give_up MESSAGE [NAME]: dies showing the logs of NAME and its children (NAME-*), or else all logs.
give_up() {
  show_log_tails "$CLUSTER_DIR/logs/${2:-}"*.log
  die "$1"
}

# Turns signals into ordinary exits, so that the EXIT trap runs once the current command is over.
exit_on_signals() {
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
}

# For clean-ups, which a second Ctrl-C must not cut short.
ignore_signals() { trap '' HUP INT PIPE TERM; }
