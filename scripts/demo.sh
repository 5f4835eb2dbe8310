#!/usr/bin/env bash
# Installs what is missing, builds the supervisor, and shows it at work. No model is called.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_cargo
need_programs cc git bwrap tmux
# An example brings in the tests' dependencies and their features, so scripts/test.sh builds none of them again.
cargo build --locked --bin supervisor --example library
exec "${CARGO_TARGET_DIR:-target}/debug/supervisor" demo
