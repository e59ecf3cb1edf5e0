# shellcheck shell=bash
# Talking to the person who runs a script. All of it goes to stderr, so stdout is left for results.

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

under_ci() { [[ ${CI:-} == true ]]; }

# permitted QUESTION: yes under CI, the user's answer on a terminal, and otherwise no.
permitted() {
  local answer
  under_ci && return
  [[ -t 0 && -t 2 ]] && read -r -p "$1 [y/N] " answer && [[ $answer == [yY]* ]]
}

# show_log_tails FILE...
show_log_tails() {
  local log
  for log; do
    [[ -s $log ]] || continue
    say "--- the end of ${log##*/}"
    tail -n 15 "$log" | cut -c 1-400 >&2
  done
}
