#!/usr/bin/env bash
# Times work whose checks and agents only sleep, against the least time that it could take.
#
#   scripts/bench-parallel.sh target/release/supervisor [ROW...]
set -euo pipefail
# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

# Each is a function.
rows=(one_run)
if (($# > 1)); then rows=("${@:2}"); fi
need_programs git bwrap jq
enter_scratch "${1:-}"
misses=0

# expect LABEL FOUND OPERATOR WANTED
expect() {
  printf '  %-44s %s\n' "$1" "$2"
  test "$2" "$3" "$4" || die "expected $3 $4 for: $1"
}

# count KIND, among the events of the last `timed`
count() {
  jq --slurp --arg kind "$1" 'map(select(.kind == $kind)) | length' "$scratch/events"
}

# Runs `supervisor` with these arguments, which must succeed. Sets `millis`.
timed() {
  local started=${EPOCHREALTIME/[.,]/}
  supervisor "$@" >"$scratch/output" 2>&1 || die "supervisor $1 failed: $(tail "$scratch/output")"
  millis=$(((${EPOCHREALTIME/[.,]/} - started) / 1000))
  supervisor log --json >"$scratch/events"
  supervisor stop >/dev/null 2>&1
}

# compare LABEL FLOOR_SECONDS LIMIT: `millis` as a multiple of the floor.
compare() {
  awk -v label="$1" -v millis="$millis" -v floor="$2" -v limit="$3" 'BEGIN {
    ratio = millis / 1000 / floor
    printf "%s: %.2f s, %.3f times its floor of %d s; the limit is %s\n", label, millis / 1000, ratio, floor, limit
    exit ratio > limit }' || misses=$((misses + 1))
}

# A run with three checks, both trials and two reviewers, against its critical path.
one_run() {
  local builder=2 slowest_check=3 slowest_review=3
  cat >"$config" <<TOML
limits.checks = 8
roles.builder.agent = "write"
roles.verifier.agent = "slow"
roles.reviewer.agent = "quick"
agents.slow = { kind = "command", command = ["sh", "-c", '''sleep $slowest_review; echo '{"verdict": "pass"}' '''] }
agents.quick = { kind = "command", command = ["sh", "-c", '''sleep 2; echo '{"verdict": "pass"}' '''] }
[agents.write]
kind = "command"
command = ["sh", "-c", "sleep $builder; echo good > value; echo 'grep -qx good value' > tests/value.sh"]
TOML
  cd "$(mktemp -d "$scratch/repo-XXXX")"
  cat >supervisor.toml <<TOML
gate.reviewers = ["verifier", "reviewer"]
checks = [
  { name = "lint", run = "sleep 1" },
  { name = "types", run = "sleep 2" },
  { name = "tests", run = "sleep $slowest_check; sh tests/value.sh" },
]
TOML
  mkdir tests
  echo old >value
  echo 'test -s value' >tests/value.sh
  commit_all

  timed run "Make the value good" --route build
  # Preflight takes as long as the slowest check.
  compare "one run" $((slowest_check + builder + slowest_check + slowest_review)) 1.15
  expect "checks on the target" "$(count base-checked)" -eq 3
  expect "checks" "$(count check-finished)" -eq 3
  expect "trials" "$(count trial-finished)" -eq 2
  expect "verdicts" "$(count verdict-given)" -eq 2
}

describe_machine
for row in "${rows[@]}"; do
  declare -F "$row" >/dev/null || die "there is no row called $row"
  "$row"
done
echo "load $(cut -d' ' -f1-3 /proc/loadavg)"
((misses == 0)) || die "$misses of the rows took too long"
