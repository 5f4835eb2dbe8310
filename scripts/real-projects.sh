#!/usr/bin/env bash
# Takes published projects from their registries and, with no supervisor.toml, has each one's own tests accept a
# harmless edit and refuse a bug. It needs the network, and starts no agent.
#
#   scripts/real-projects.sh PATH_TO_SUPERVISOR [NAME]...    # all of them, unless some are named
set -euo pipefail
# shellcheck source=scripts/projects.sh
source "$(dirname "${BASH_SOURCE[0]}")/projects.sh"

use_program "${1:-}"
shift
(($#)) || set -- strsim semver fastq minimist itsdangerous markupsafe

# verify STATUS WHAT
verify() {
  local status=0 started=$SECONDS
  supervisor verify edit >"$scratch/output" 2>&1 || status=$?
  [[ $status == "$1" ]] || die "$name: expected exit status $1 for $2, and got $status:"$'\n'"$(cat "$scratch/output")"
  printf '  %-26s %3d s\n' "$2" $((SECONDS - started))
}

for name; do
  start_project "$name"
  echo "$name $version"
  worktree=$(supervisor change new edit 2>/dev/null)

  echo "$remark" >>"$worktree/$file"
  verify 0 "a harmless edit: accepted"

  cp "$worktree/$file" "$scratch/before"
  sed -i "$bug" "$worktree/$file"
  ! cmp -s "$worktree/$file" "$scratch/before" || die "$name: the bug does not apply to $file"
  verify 1 "a bug: refused"
  grep -Eq "$symptom" "$scratch/output" ||
    die "$name: it was refused, but not for failing tests:"$'\n'"$(cat "$scratch/output")"
  supervisor stop >/dev/null
done
