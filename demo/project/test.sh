#!/bin/sh
set -eu

# expect ITEMS PER_PAGE PAGES
expect() {
  got=$(./pages.sh "$1" "$2")
  [ "$got" = "$3" ] || { echo "not ok: $1 items, $2 a page: expected $3, got $got"; exit 1; }
  echo "ok: $1 items, $2 a page"
}

expect 1 10 1
expect 25 10 3
