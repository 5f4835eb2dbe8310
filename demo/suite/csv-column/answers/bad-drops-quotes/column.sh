#!/bin/sh
# Prints one field of each line of CSV: column.sh N
awk -v wanted="$1" '{
  field = 1; quoted = 0; value = ""
  for (at = 1; at <= length($0); at++) {
    c = substr($0, at, 1)
    if (c == "\"") { quoted = !quoted; continue }
    else if (c == "," && !quoted) { field++; continue }
    if (field == wanted) value = value c
  }
  print value
}'
