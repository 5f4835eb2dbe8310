#!/bin/sh
# Prints a duration in seconds: seconds.sh 1h30m
rest=$1
total=0
[ -n "$rest" ] || exit 2
for unit in h:3600 m:60 s:1; do
  number=${rest%%"${unit%:*}"*}
  [ "$number" != "$rest" ] || continue
  case $number in '' | *[!0-9]*) exit 2 ;; esac
  rest=${rest#"$number"?}
  total=$((total + ${number:-0} * ${unit#*:}))
done
[ -z "$rest" ] || exit 2
echo "$total"
