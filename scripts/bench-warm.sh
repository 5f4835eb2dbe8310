#!/usr/bin/env bash
# Times `verify` of a one-line change in published projects, against the same check in a warm checkout.
#
#   scripts/bench-warm.sh target/release/supervisor [NAME]...
set -euo pipefail
# shellcheck source=scripts/projects.sh
source "$(dirname "${BASH_SOURCE[0]}")/projects.sh"

use_program "${1:-}"
need_programs jq
shift
(($#)) || set -- regex-syntax minimist
rounds=5

# Appends the milliseconds that a command takes to the file $1.
timed() {
  local started=${EPOCHREALTIME/[.,]/}
  "${@:2}" >"$scratch/output" 2>&1 || die "$name: ${*:2} failed: $(tail "$scratch/output")"
  echo $(((${EPOCHREALTIME/[.,]/} - started) / 1000)) >>"$scratch/$1"
}

median() {
  tail -n "$rounds" "$scratch/$1" | sort -n | sed -n "$(((rounds + 1) / 2))p"
}

describe_machine
for name; do
  start_project "$name"
  commands=$(supervisor init --json)
  check=$(jq -r '.commands.checks[0].run' <<<"$commands")
  timed ignored inside sh -c "$(jq -r .commands.install <<<"$commands")"
  worktree=$(supervisor change new edit 2>/dev/null)
  health=$(supervisor doctor || true)
  [[ $health == *"with overlays"* ]] || die "this benchmark needs overlays; see \`supervisor doctor\`"

  # The first round warms both, and is not counted.
  for ((round = 0; round <= rounds; round++)); do
    for dir in . "$worktree"; do
      { inside git show "main:$file" && echo "$remark $round"; } >"$dir/$file"
    done
    timed warm inside sh -c "$check"
    timed ours supervisor verify edit
  done
  supervisor stop >/dev/null

  warm=$(median warm) ours=$(median ours)
  limit=$((warm * 13 / 10 + 1000))
  printf '%s %s: %d ms in a warm checkout, %d ms to verify (%d%%); the limit is %d ms\n' \
    "$name" "$version" "$warm" "$ours" $((100 * ours / warm)) "$limit"
  ((ours <= limit)) || is_missed=1
done
[[ -z ${is_missed:-} ]] || die "a check took too long"
