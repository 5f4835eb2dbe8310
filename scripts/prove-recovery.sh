#!/usr/bin/env bash
# The whole proof of recovery, of which the tests take a sample. docs/performance.md has the results.
#
#   scripts/prove-recovery.sh [SEED]
#
# It interrupts one `run --plan --land` again and again: by SIGKILL, by filling a tmpfs, and by putting an ext4 image back
# to what had reached its loop device. A point is the moment before or after a commit of the journal, or the first system
# call of its kind on each path between two commits. Calls in throwaway checkouts are left out, and a few stand for all in
# the removal of a worktree. After each interruption the run is resumed, and:
#
# - no sandbox has outlived the supervisor, and no change has had two sessions at once;
# - no builder's file is lost, and no finished turn, review, check or install has run again, as counted by the programs
#   themselves (at random moments, only by the journal's turns and verdicts);
# - no attempt is spent, and no failed check is recorded;
# - each change lands once, with exactly the expected files, and the checkout follows;
# - `git fsck`, SQLite's integrity check and the hash chain pass, and all that the journal names exists.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

export SUPERVISOR_TEST_SEED=${1:-1}
export SUPERVISOR_TEST_JOBS=${SUPERVISOR_TEST_JOBS:-$(nproc)}
export SUPERVISOR_TEST_MOMENTS=${SUPERVISOR_TEST_MOMENTS:-200}
# Each is the most points to take after the end of any one agent, check or install. 1000 is all of them.
export SUPERVISOR_TEST_KILLS=${SUPERVISOR_TEST_KILLS:-1000}
export SUPERVISOR_TEST_FILLS=${SUPERVISOR_TEST_FILLS:-6}
if [[ $EUID == 0 && -e /dev/loop-control ]] && have mkfs.ext4; then
  export SUPERVISOR_TEST_CUTS=${SUPERVISOR_TEST_CUTS:-6}
else
  echo "Leaving out the power cuts, which need root, loop devices and mkfs.ext4." >&2
fi

exec scripts/test.sh --test suite crashes:: -- --nocapture --test-threads 1
