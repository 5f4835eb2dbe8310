#!/bin/sh
set -eu

expect() {
  got=$(sh seconds.sh "$1" 2>/dev/null) || got="${got}exit $?"
  [ "$got" = "$2" ] || { echo "not ok: $1: expected $2, got $got"; exit 1; }
}

expect 90s 90
expect 0m 0
expect 2h 7200
expect 1h30m 5400
expect 1h05m09s 3909
expect 010s 10
for wrong in '' 5 h 1m1h 1s1s 1.5h -1s '1h 1m' 1d; do
  expect "$wrong" 'exit 2'
done
