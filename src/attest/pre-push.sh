#!/bin/sh
# Written by `supervisor hook install`; `supervisor hook uninstall` undoes it.
program=/usr/local/bin/supervisor
has_earlier=false

# Both hooks need the refs on stdin. The dot keeps the last newline.
refs=$(cat && echo .) || exit
refs=${refs%.}

earlier=$(CDPATH='' cd -P -- "$(dirname -- "$0")" && pwd).before-supervisor/pre-push
if "$has_earlier" && [ -x "$earlier" ]; then
  printf %s "$refs" | "$earlier" "$@" || exit
fi

[ -x "$program" ] || program=$(command -v supervisor) || {
  echo "error: supervisor is not installed, so this push cannot be checked" >&2
  echo "Install it, or push with --no-verify." >&2
  exit 2
}
printf %s "$refs" | "$program" hook pre-push
