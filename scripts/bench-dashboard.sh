#!/usr/bin/env bash
# Measures the supervisor and its dashboard with many live sessions, in a scratch home and tmux server.
#
#   scripts/bench-dashboard.sh target/release/supervisor [SESSIONS]
set -euo pipefail
# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

sessions=${2:-64}
quiet_seconds=15
need_programs git bwrap tmux
enter_scratch "${1:-}"
mkdir repo && cd repo

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || die "gave up waiting until $*"
    sleep 0.2
  done
}

# Every agent prints a line and rests, but the loud one prints 100 MB once it finds the file `go`.
cat >"$config" <<'TOML'
roles.builder.agent = "script"
roles.verifier.agent = "script"
[agents.script]
kind = "command"
command = ["sh", "-c", """
echo at work
if grep -q 'be loud'; then
  until [ -e go ]; do sleep 0.2; done
  seq -f '%099.0f' 1000000
  touch done
fi
exec sleep 3600"""]
TOML
printf '[[checks]]\nname = "tests"\nrun = "true"\n' >supervisor.toml
commit_all

daemon=$(supervisor launch --detach --session bench --json | sed -nE 's/.*"pid": *([0-9]+).*/\1/p')
dashboard=$(inside tmux display-message -p -t bench:dashboard '#{pane_pid}')
for ((number = 1; number < sessions; number++)); do
  supervisor run "be quiet" --name "quiet-$number" --detach >/dev/null 2>&1
done
supervisor run "be loud" --name loud --detach >/dev/null 2>&1
all_are_building() {
  [[ $(inside tmux list-windows -t bench -F '#W' | grep -c building) == "$sessions" ]]
}
wait_until all_are_building
mapfile -t windows < <(inside tmux list-panes -s -t bench -F '#{pane_pid}' | grep -vx "$dashboard")
loud=$(echo "$scratch"/home/.local/state/supervisor/*/worktrees/loud)

# memory LABEL PID...
memory() {
  local pid
  for pid in "${@:2}"; do cat "/proc/$pid/smaps_rollup"; done |
    awk -v label="$1" '/^Rss:/ { rss += $2 } /^Pss:/ { pss += $2 }
      END { printf "%-38s RSS %.1f MB, PSS %.1f MB\n", label, rss * 1.024 / 1000, pss * 1.024 / 1000 }'
}

# Clock ticks used by these processes and the children that they have waited for.
ticks() {
  local pid
  for pid; do cat "/proc/$pid/stat"; done | awk '{ sum += $14 + $15 + $16 + $17 } END { print sum }'
}

# cpu LABEL TICKS
cpu() {
  awk -v label="$1" -v ticks="$2" -v whole=$((quiet_seconds * $(getconf CLK_TCK))) \
    'BEGIN { printf "%-38s %.2f%% of a core\n", label, 100 * ticks / whole }'
}

# One control client sends the keys and reads the screen, so that starting tmux is no part of the time.
coproc TMUX_CLIENT { inside tmux -C attach-session -f no-output -t bench; }
ask() {
  local line
  echo "$*" >&"${TMUX_CLIENT[1]}"
  answer=
  while read -r line <&"${TMUX_CLIENT[0]}" && [[ $line != %end*' 1' ]]; do answer+=$line; done
}
pause() {
  read -r -t "$1" _ <&"${TMUX_CLIENT[0]}" || true
}
shows() {
  ask capture-pane -p -t bench:dashboard
  [[ $answer == *"$1"* ]]
}

# Prints the microseconds from a key to its effect on the screen.
time_key() {
  local started=${EPOCHREALTIME/[.,]/}
  ask "send-keys -t bench:dashboard '$1'"
  until shows "$2"; do
    ((${EPOCHREALTIME/[.,]/} - started < 10000000)) || die "the dashboard did not answer $1"
    pause 0.001
  done
  echo $((${EPOCHREALTIME/[.,]/} - started))
  pause 0.02
}
time_keys() {
  time_key '?' 'any key closes'
  time_key x '? keys'
}

latency() {
  sort -n "$2" | awk -v label="$1" '{ ms[NR] = $1 / 1000 } END {
    printf "%-38s median %.1f ms, 95%% %.1f ms, worst %.1f ms (%d keys)\n",
      label, ms[int((NR + 1) / 2)], ms[int(NR * 0.95 + 0.5)], ms[NR], NR }'
}

# The newest change is first in the list. Its diff is opened once, so that the syntaxes count as memory.
echo 'fn main() {}' >"$loud/main.rs"
wait_until shows "$sessions working"
ask send-keys -t bench:dashboard g 3
wait_until shows 'fn main'
sleep 1
ask send-keys -t bench:dashboard 2
wait_until shows 'at work'
sleep 3

echo "$sessions sessions on $(nproc) cores; load $(cut -d' ' -f1-3 /proc/loadavg)"
ours=$(ticks "$daemon" "$dashboard") theirs=$(ticks "${windows[@]}")
sleep "$quiet_seconds"
cpu "quiet: supervisor and dashboard" $(($(ticks "$daemon" "$dashboard") - ours))
cpu "quiet: ${#windows[@]} attach windows" $(($(ticks "${windows[@]}") - theirs))
memory "quiet: supervisor and dashboard" "$daemon" "$dashboard"
memory "quiet: ${#windows[@]} attach windows" "${windows[@]}"

for _ in {1..50}; do time_keys; done >"$scratch/quiet"
latency "quiet: key to screen" "$scratch/quiet"

touch "$loud/go"
started=$SECONDS
until [[ -e $loud/done ]]; do
  ((SECONDS - started < 300)) || die "the loud agent did not finish"
  time_keys
done >"$scratch/loud"
latency "100 MB in $((SECONDS - started)) s: key to screen" "$scratch/loud"
wait_until shows 1000000
memory "afterwards: supervisor and dashboard" "$daemon" "$dashboard"
awk '/^VmHWM:/ { sum += $2 } END { printf "%-38s RSS %.1f MB\n", "peak: supervisor and dashboard", sum * 1.024 / 1000 }' \
  "/proc/$daemon/status" "/proc/$dashboard/status"
memory "afterwards: ${#windows[@]} attach windows" "${windows[@]}"
printf '%-38s %s of transcripts, %s with the journal\n' "afterwards: logs" \
  "$(du -sh .git/supervisor/transcripts | cut -f1)" "$(du -sh .git/supervisor | cut -f1)"
echo "load $(cut -d' ' -f1-3 /proc/loadavg)"
