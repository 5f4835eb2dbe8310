#!/usr/bin/env bash
# Installs what is missing, builds the supervisor, and shows it at work. No model is called.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_cargo
need_programs cc git bwrap tmux
exec cargo run --release --locked -- demo
