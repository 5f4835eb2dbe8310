#!/bin/sh
set -eu

expect() {
  got=$(printf '%s\n' "$1" | sh column.sh "$2")
  [ "$got" = "$3" ] || { echo "not ok: field $2 of $1: expected $3, got $got"; exit 1; }
}

expect a,b,c 2 b
