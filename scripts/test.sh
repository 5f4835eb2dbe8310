#!/usr/bin/env bash
# Installs what the tests need, then runs them with no network but loopback.
#
#   scripts/test.sh [CARGO TEST ARGUMENT]...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_cargo
need_programs cc cmp curl git git-lfs make python3 bwrap tmux node npm ssh-keygen gpg ip setpriv unshare
need_programs ssh sshd slurmd slurmctld srun munged nsenter bindfs dpkg
need_conda gitea=1.25.5 gh=2.102.0
# That script puts the native program in place of a stub.
install_agents tests/clis @anthropic-ai/claude-code/install.cjs
install_agents tests/openapi

# Tests also wait, for timers and for the CLIs, so a thread for each processor would leave some idle.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) + 4))}

# The supervisor syncs whole file systems, so on a disk tests wait for each other. A tmpfs takes overlays from Linux 6.6.
if [[ -z ${TMPDIR:-} ]] && printf '6.6\n%s\n' "$(uname -r)" | sort --version-sort --check=quiet; then
  MEMORY_DIR=$(mktemp -d)
  export MEMORY_DIR
  trap 'rmdir "$MEMORY_DIR"' EXIT
fi

# Cargo fetches and builds with the network; only what it runs is isolated.
cargo --config 'target."cfg(unix)".runner = ["scripts/isolate.sh"]' test --locked "$@"
