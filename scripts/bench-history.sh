#!/usr/bin/env bash
# Times `status` and the dashboard's start with a million events of history: copies of the fixture's landed run.
#
#   cargo build --release --bins --examples && scripts/bench-history.sh target/release/supervisor [RUNS]
set -euo pipefail
# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

fixture=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../tests/fixtures/journal-1")
runs=${2:-10000}
events_each=101
limit_millis=100
need_programs git tmux jq
enter_scratch "${1:-}"
filler=$(dirname "$program")/examples/history
[[ -x $filler ]] || die "there is no $filler. Build it with the program: cargo build --bins --examples"

mkdir repo && cd repo
printf 'checks = []\n' >supervisor.toml
commit_all
# The fixture's commits are not here. On a `main` that lacked them, its runs would count as open again.
inside git switch -q -c trunk
inside git branch -q -D main
cp -r "$fixture" .git/supervisor
echo "$runs runs, $("$filler" .git/supervisor "$runs" "$events_each"), $(du -m .git/supervisor/journal.db | cut -f1) MB"
supervisor change new still-open >/dev/null 2>&1
supervisor stop >/dev/null
inside tmux new-session -d -s idle -x 120 -y 40 'sleep 3600'

# Until it shows the open change and the latest run. The time includes tmux's own.
dashboard() {
  local deadline=$((SECONDS + 30))
  inside tmux respawn-pane -k -t idle "$program" watch
  until [[ $(inside tmux capture-pane -p -t idle) == *still-open*"r$runs"* ]]; do
    ((SECONDS < deadline)) || die "the dashboard did not show the latest run"
  done
}
blank() {
  inside tmux respawn-pane -k -t idle sleep 3600
}

# measure LABEL TIMES COMMAND...; sets `median`.
measure() {
  local label=$1 times=$2 started all=()
  shift 2
  while ((${#all[@]} < times)); do
    blank
    started=${EPOCHREALTIME/[.,]/}
    "$@" >"$scratch/output"
    all+=($(((${EPOCHREALTIME/[.,]/} - started) / 1000)))
  done
  mapfile -t all < <(printf '%s\n' "${all[@]}" | sort -n)
  median=${all[times / 2]}
  printf '  %-16s median %6d ms, worst %6d ms\n' "$label" "$median" "${all[-1]}"
}

describe_machine
measure status 11 supervisor status
slowest=$median
measure dashboard 11 dashboard
slowest=$((median > slowest ? median : slowest))
measure "status --json" 11 supervisor status --json
[[ $(jq '.runs | length' "$scratch/output") == "$runs" ]] || die "status --json does not list every run"
measure "report RUN" 11 supervisor report "r$runs"
measure "log RUN" 11 supervisor log "r$runs"
measure "status --all" 1 supervisor status --all
# shellcheck disable=SC2016 # The inner shell expands it.
measure "log --verify" 1 inside sh -c 'ulimit -d 65536 && exec "$0" log --verify' "$program"
cat "$scratch/output"
((slowest < limit_millis)) || die "status and the dashboard must each start in under $limit_millis ms"
