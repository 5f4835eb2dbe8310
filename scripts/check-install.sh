#!/usr/bin/env bash
# Installs the program from its package and from a git URL, and has each run its demo away from this checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_cargo
need_programs cc git bwrap
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Unoptimised, and with the dependencies that are built already.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# try WHENCE CARGO_INSTALL_ARGUMENT...
try() {
  cargo install --quiet --locked --debug --target-dir "$target" --root "$scratch/$1" "${@:2}"
  rm -rf "$scratch/source"
  (cd "$scratch" && "./$1/bin/supervisor" demo >output 2>&1) || die "the demo failed: $(tail "$scratch/output")"
  echo "installed from $1: the demo ran"
}

cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$scratch/packed"
mkdir "$scratch/source"
tar -xzf "$scratch"/packed/package/*.crate --strip-components=1 -C "$scratch/source"
try package --path "$scratch/source"
try git --git "file://$PWD" --rev "$(git rev-parse HEAD)"
