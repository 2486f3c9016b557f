# shellcheck shell=bash
# What scripts/check-deploy and benches/run share: a scratch folder, and processes that end with the script.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/scarpd.XXXXXX")

clean_up() {
  local running
  running=$(jobs -pr)
  # shellcheck disable=SC2086 # one argument for each process
  [[ -z $running ]] || { kill -KILL $running && wait $running; } 2>/dev/null || true
  [[ ! -d $work/kafka ]] || "$root/scripts/kafka" down "$work/kafka"
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# background NAME COMMAND... logs to $work/NAME.log, and leaves the process id in $!.
background() {
  "${@:2}" >"$work/$1.log" 2>&1 </dev/null &
}

# finish PID... ends processes that `background` started.
finish() {
  kill -KILL "$@"
  wait "$@" 2>/dev/null || true
}

# within SECONDS WHAT COMMAND... repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:3}" >/dev/null 2>&1; do
    if ((SECONDS >= deadline)); then
      tail -n 15 "$work"/*.log >&2
      fail "waited $1 s for $2"
    fi
    sleep 0.2
  done
}
