#!/bin/sh
# A check with a server. The sandbox's end tears it down.
#
#   smoke.sh SERVER READY SECONDS PROBE

is_ready() { sh -c "$2" >"$said" 2>&1; }

finish() {
  if [ "$1" -ne 0 ] && [ -s "$log" ]; then
    echo "supervisor: the server last printed:"
    tail -n 40 "$log"
  fi
  [ -z "$2" ] || { cat "$said"; echo "supervisor: its server $2"; }
  rm -f "$log" "$said"
  exit "$1"
}

log=$(mktemp) && said=$(mktemp) || exit
# Or the probe could pass against a server that is not the candidate's.
if is_ready "$@"; then finish 1 "counted as ready before it was started"; fi

sh -c "$1" >"$log" 2>&1 &
server=$!
deadline=$(($(date +%s) + $3))
until is_ready "$@"; do
  if [ -n "$server" ] && ! kill -0 "$server" 2>/dev/null; then
    # One that has put itself in the background ends with 0.
    wait "$server" || finish 1 "ended with status $? before it was ready"
    server=
  fi
  [ "$(date +%s)" -le "$deadline" ] || finish 1 "was not ready after $3s"
  sleep 0.1
done

sh -c "$4"
finish $?
