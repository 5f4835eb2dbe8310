#!/usr/bin/env bash
# The whole proof of recovery, of which the tests take a sample. docs/recovery.md says what it shows.
#
#   scripts/prove-recovery.sh [SEED]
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
