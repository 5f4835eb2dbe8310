#!/bin/sh
set -eu

expect() {
  got=$(sh seconds.sh "$1" 2>/dev/null) || got="${got}exit $?"
  [ "$got" = "$2" ] || { echo "not ok: $1: expected $2, got $got"; exit 1; }
}

expect 90s 90
expect 5m 300
