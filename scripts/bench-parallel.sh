#!/usr/bin/env bash
# Times work whose checks and agents only sleep, against the least time that it could take.
#
#   scripts/bench-parallel.sh target/release/supervisor [ROW...]
set -euo pipefail
scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=scripts/scratch.sh
source "$scripts/scratch.sh"
# shellcheck source=scripts/cluster.sh
source "$scripts/cluster.sh"

# Each is a function. One more, `slurm`, needs root.
rows=(one_run plan separate_runs)
if (($# > 1)); then rows=("${@:2}"); fi
need_programs git bwrap jq
enter_scratch "${1:-}"
misses=0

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

# start_project SECONDS: a repository whose one check takes that long, and agents that take no time.
start_project() {
  use_instant_agents
  cd "$(mktemp -d "$scratch/repo-XXXX")"
  printf '[[checks]]\nname = "tests"\nrun = "sleep %s"\n' "$1" >supervisor.toml
  commit_all
}

# land_plan CHANGES SLOTS SECONDS LIMIT: against preflight, and then two checks for each change in those slots.
land_plan() {
  local changes=$1 slots=$2 seconds=$3
  write_plan "$changes"
  timed run --plan "$scratch/plan.toml" --jobs "$changes" --land
  compare "$changes changes in $slots slots" $(((1 + (2 * changes + slots - 1) / slots) * seconds)) "$4"
  expect "commits landed" $(($(inside git rev-list --count main) - 1)) -eq "$changes"
  expect "checks" "$(count check-started)" -le $((2 * changes))
}

plan() {
  start_project 5
  echo 'limits.checks = 8' >>"$config"
  land_plan 16 8 5 1.4
}

separate_runs() {
  local runs=16 number pids=()
  start_project 1
  echo 'limits.checks = 8' >>"$config"
  for ((number = 1; number <= runs; number++)); do
    supervisor run "Add a file" --route build --name "c$number" --land >/dev/null 2>&1 &
    pids+=($!)
  done
  wait "${pids[@]}"
  timed status
  echo "$runs separate runs:"
  expect "commits landed" $(($(inside git rev-list --count main) - 1)) -eq "$runs"
  # Each check that really runs is remembered, and that on the target too.
  expect "check runs" "$(count check-remembered)" -le $((2 * runs + 1))
}

slurm() {
  trap 'supervisor stop >/dev/null 2>&1 || true; stop_cluster; clean_up' EXIT
  start_project 10
  start_cluster slurm "$scratch/slurm" "$program" 64 "$PWD" "$scratch/home"
  echo 'limits.checks = 0' | cat - "$scratch/slurm/executors.toml" >>"$config"
  land_plan 200 64 10 1.5
  stop_cluster
}

describe_machine
for row in "${rows[@]}"; do
  declare -F "$row" >/dev/null || die "there is no row called $row"
  "$row"
done
echo "load $(cut -d' ' -f1-3 /proc/loadavg)"
((misses == 0)) || die "$misses of the rows took too long"
