#!/usr/bin/env bash
# Times `status` and the dashboard's start with a million events of history: copies of the fixture's landed run.
#
#   cargo build --release --bins --examples && scripts/bench-history.sh target/release/supervisor [RUNS]
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

[[ -x ${1:-} ]] || die "name the program to measure, such as target/release/supervisor"
program=$(realpath "$1")
filler=$(dirname "$program")/examples/history
[[ -x $filler ]] || die "there is no $filler. Build it with the program: cargo build --bins --examples"
fixture=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../tests/fixtures/journal-1")
runs=${2:-10000}
events_each=101
limit_millis=100
need_programs git tmux jq

scratch=$(mktemp -d)
mkdir -p "$scratch"/{home,run,repo}
cd "$scratch/repo"
inside() {
  env -i PATH="$PATH" HOME="$scratch/home" XDG_RUNTIME_DIR="$scratch/run" TMUX_TMPDIR="$scratch/run" \
    LANG=C.UTF-8 TERM=xterm-256color "$@"
}
clean_up() {
  inside tmux kill-server 2>/dev/null || true
  inside "$program" stop >/dev/null 2>&1 || true
  rm -rf "$scratch"
}
trap clean_up EXIT

printf 'checks = []\n' >supervisor.toml
inside git init -q -b main
inside git add -A
inside git -c user.name=Bench -c user.email=bench@example.com commit -q -m Start
cp -r "$fixture" .git/supervisor
echo "$runs runs, $("$filler" .git/supervisor "$runs" "$events_each"), $(du -m .git/supervisor/journal.db | cut -f1) MB"
inside "$program" change new still-open >/dev/null 2>&1
inside "$program" stop >/dev/null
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

echo "$(nproc) cores; load $(cut -d' ' -f1-3 /proc/loadavg)"
measure status 11 inside "$program" status
slowest=$median
measure dashboard 11 dashboard
slowest=$((median > slowest ? median : slowest))
measure "status --json" 11 inside "$program" status --json
[[ $(jq '.runs | length' "$scratch/output") == "$runs" ]] || die "status --json does not list every run"
measure "report RUN" 11 inside "$program" report "r$runs"
measure "log RUN" 11 inside "$program" log "r$runs"
measure "status --all" 1 inside "$program" status --all
# shellcheck disable=SC2016 # The inner shell expands it.
measure "log --verify" 1 inside sh -c 'ulimit -d 65536 && exec "$0" log --verify' "$program"
cat "$scratch/output"
((slowest < limit_millis)) || die "status and the dashboard must each start in under $limit_millis ms"
