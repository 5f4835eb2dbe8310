#!/usr/bin/env bash
# Lands a small and a large plan of independent changes with instant agents, and compares what they take.
# With BASELINE, which is another build of the program, that lands the large plan too, in turns with ours.
#
#   [BASELINE=PROGRAM] scripts/bench-plan.sh target/release/supervisor [SMALL [LARGE]]
set -euo pipefail
# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

small=${2:-30}
large=${3:-300}
jobs=4
baseline=${BASELINE:+$(realpath "$BASELINE")}
need_programs git bwrap jq
enter_scratch "${1:-}"

use_instant_agents

# count FILTER, over the run's events
count() {
  jq --slurp "def all(kind): map(select(.kind == kind)); $1" "$scratch/events"
}

# Lands a plan of $1 changes, each of which adds a file, in a new repository. Sets `millis`.
measure() {
  local size=$1 started
  cd "$(mktemp -d "$scratch/repo-XXXX")"
  printf '[[checks]]\nname = "tests"\nrun = "true"\n' >supervisor.toml
  commit_all
  write_plan "$size"

  started=${EPOCHREALTIME/[.,]/}
  supervisor run --plan "$scratch/plan.toml" --jobs "$jobs" --land >"$scratch/output" 2>&1 ||
    die "the run did not land: $(tail "$scratch/output")"
  millis=$(((${EPOCHREALTIME/[.,]/} - started) / 1000))
  supervisor log --json >"$scratch/events"
  supervisor stop >/dev/null 2>&1

  echo "$size changes: $millis ms, $((millis / size)) ms each"
  expect "commits landed" $(($(inside git rev-list --count main) - 1)) -eq "$size"
  expect "moves of the branch" $(($(inside git reflog main | wc -l) - 1)) -eq 1
  expect "reviews" "$(count 'all("session-started") | map(select(.role == "verifier")) | length')" -eq "$size"
  expect "most trees checked for one change" \
    "$(count 'all("check-finished") | group_by(.change) | map(map(.tree) | unique | length) | max')" -le 2
  expect "most checks of one tree" "$(count 'all("check-finished") | group_by(.tree) | map(length) | max')" -eq 1
  # shellcheck disable=SC2016 # The variable is jq's own.
  expect "most worktrees ahead of their builders" "$(count '[foreach .[] as $it (0;
    if $it.kind == "worktree-made" then . + 1
    elif $it.kind == "session-started" and $it.role == "builder" then . - 1 else . end)] | max')" -le "$jobs"
  expect "worktrees left" $(($(inside git worktree list | wc -l) - 1)) -eq 0
}

median() {
  printf '%s\n' "$@" | sort -n | sed -n "$((($# + 1) / 2))p"
}

describe_machine
smalls=() larges=() baselines=()
for _ in 1 2 3; do
  measure "$small"
  smalls+=("$millis")
  measure "$large"
  larges+=("$millis")
  if [[ $baseline ]]; then
    echo "The baseline:"
    program=$baseline measure "$large"
    baselines+=("$millis")
  fi
done
small_millis=$(median "${smalls[@]}")
millis=$(median "${larges[@]}")
echo "medians: $small_millis ms and $millis ms"
if [[ $baseline ]]; then
  awk -v ours="$millis" -v theirs="$(median "${baselines[@]}")" 'BEGIN {
    printf "%.2f of the time of the baseline, %d ms\n", ours / theirs, theirs }'
fi
echo "load $(cut -d' ' -f1-3 /proc/loadavg)"

# A fifth more than in proportion: 12 times the time for 10 times the changes.
awk -v ratio="$((1000 * millis / small_millis))" -v limit="$((1200 * large / small))" 'BEGIN {
  printf "%.1f times the time; the limit is %.1f\n", ratio / 1000, limit / 1000
  exit ratio > limit }' || die "the large plan took too long"
