#!/bin/sh
set -eu

expect() {
  got=$(echo "$1" | tr " " "\n" | sh latest.sh) || got="${got}exit $?"
  [ "$got" = "$2" ] || { echo "not ok: $1: expected $2, got $got"; exit 1; }
}

expect 'v1.2.0 v1.1.0' v1.2.0
