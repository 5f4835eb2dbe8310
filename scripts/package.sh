#!/usr/bin/env bash
# Builds the program for this architecture and an old glibc, and writes a .tar.gz and a .deb of it into DIR.
#
#   scripts/package.sh DIR
set -euo pipefail
if (($# != 1)); then
  echo "usage: $0 DIR" >&2
  exit 2
fi
mkdir -p -- "$1"
out=$(realpath -- "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

glibc=$(<scripts/packaging/glibc-version)
target=$(uname -m)-unknown-linux-gnu
# Apart from other builds, since it has another C compiler and linker.
build=$(realpath -m "${CARGO_TARGET_DIR:-target}/package")

need_cargo
need_programs cc dpkg gzip python3 tar
# Debian packages this part of Python separately.
python3 -c 'import ensurepip' 2>/dev/null || need_programs python3-venv

# Zig compiles and links against any version of glibc. Both tools are published on PyPI by their makers.
[[ -x $build/tools/bin/pip ]] || python3 -m venv "$build/tools"
"$build/tools/bin/pip" install --quiet --disable-pip-version-check ziglang==0.15.2 cargo-zigbuild==0.24.1

# git2 would otherwise link with this machine's zlib.
export LIBZ_SYS_STATIC=1
PATH=$build/tools/bin:$PATH cargo-zigbuild zigbuild --release --locked --target "$target.$glibc" --target-dir "$build"
program=$build/$target/release/supervisor
scripts/check-glibc.sh "$program" "$glibc"
scripts/assemble-packages.sh "$program" "$out"
