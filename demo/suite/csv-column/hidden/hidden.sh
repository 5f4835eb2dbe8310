#!/bin/sh
set -eu

expect() {
  got=$(printf '%s\n' "$1" | sh column.sh "$2")
  [ "$got" = "$3" ] || { echo "not ok: field $2 of $1: expected $3, got $got"; exit 1; }
}

expect a,b,c 3 c
expect a,,c 2 ''
expect a,b 3 ''
expect '"a,b",c' 1 a,b
expect '"a,b",c' 2 c
expect 'a,"say ""hi"", then go",c' 2 'say "hi", then go'
expect '"""",b' 1 '"'
expect '"",b' 1 ''
expect "$(printf '"a,b",c\nd,e')" 2 "$(printf 'c\ne')"
