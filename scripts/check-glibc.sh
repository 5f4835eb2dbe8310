#!/usr/bin/env bash
# Fails if PROGRAM needs a glibc newer than VERSION, or any library that is not part of glibc.
#
#   scripts/check-glibc.sh PROGRAM VERSION
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
(($# == 2)) || die "usage: $0 PROGRAM VERSION"

headers=$(LC_ALL=C objdump --private-headers -- "$1")
# A version without a number, such as GLIBC_ABI_DT_RELR, sorts after all the others.
newest=$(grep -o 'GLIBC_[^ ]*' <<<"$headers" | sort --version-sort | tail -n 1 || true)
printf '%s\n' "$newest" "GLIBC_$2" | sort --version-sort --check=quiet || die "$1 needs $newest, which is newer than $2"

others=$(awk '$1 == "NEEDED" && $2 !~ /^(lib(c|dl|m|pthread|rt|util)\.so|ld-linux)/ { print $2 }' <<<"$headers")
[[ -z $others ]] || die "$1 needs libraries besides glibc: ${others//$'\n'/ }"
echo "$1 needs ${newest:-no glibc} and no other library" >&2
