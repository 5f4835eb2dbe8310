#!/usr/bin/env bash
# Installs what is missing, builds the supervisor, and shows it at work. No model is called.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_cargo
need_programs cc git bwrap tmux
# Cargo knows where it put the program, whatever the user's settings say.
exec cargo --config 'target."cfg(unix)".runner = ["demo/run.sh"]' run --release --locked
