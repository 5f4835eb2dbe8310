#!/bin/sh
set -eu

expect() {
  got=$(echo "$1" | tr " " "\n" | sh latest.sh) || got="${got}exit $?"
  [ "$got" = "$2" ] || { echo "not ok: $1: expected $2, got $got"; exit 1; }
}

expect 'v1.9.0 v1.10.0' v1.10.0
expect 'v10.0.0 v9.9.9' v10.0.0
expect 'v1.2.10 v1.2.9' v1.2.10
expect 'v1.0.0 v2.0.0-rc1 nightly' v1.0.0
expect nightly 'exit 1'
