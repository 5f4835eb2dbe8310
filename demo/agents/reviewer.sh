#!/bin/sh
# A scripted stand-in for a reviewing agent: no model is called. Its verdict is not canned, though.
# It runs the candidate on boundary cases, and compares each answer with pages counted one by one.
set -eu

for per_page in 10 3 1; do
  for items in 0 1 9 10 11 20 21; do
    expected=0
    while [ $((expected * per_page)) -lt "$items" ]; do expected=$((expected + 1)); done
    got=$(./pages.sh "$items" "$per_page")
    [ "$got" = "$expected" ] && continue

    printf '{"verdict": "fail", "findings": [{"severity": "blocking", "path": "pages.sh", "line": %s, "summary": "%s"}]}\n' \
      "$(sed -n '/^echo/=' pages.sh)" "./pages.sh $items $per_page prints $got, and should print $expected"
    exit
  done
done
echo "{\"verdict\": \"pass\", \"resolved\": $SUPERVISOR_OPEN_FINDINGS}"
