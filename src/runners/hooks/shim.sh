#!/bin/sh
# Stands before a runner on PATH: takes the hooks out of the environment, adds arguments and becomes the runner.
set -f
supervisor_hooks=HOOKS

# Gives, in `rest`, a list of directories less ours.
without_hooks() {
  rest=
  left=$1:
  while [ -n "$left" ]; do
    case ${left%%:*} in
      "$supervisor_hooks"/*) ;;
      *) rest=$rest:${left%%:*} ;;
    esac
    left=${left#*:}
  done
  rest=${rest#:}
}

without_hooks "$PATH"
PATH=$rest
without_hooks "${PYTHONPATH-}"
PYTHONPATH=$rest
[ -n "$PYTHONPATH" ] || unset PYTHONPATH
preload="--require \"$supervisor_hooks/preload.cjs\""
case ${NODE_OPTIONS-} in
  "$preload") unset NODE_OPTIONS ;;
  *"$preload"*) NODE_OPTIONS=${NODE_OPTIONS%%"$preload"*}${NODE_OPTIONS#*"$preload"} ;;
esac

unless='' drop='' count='' select=''
case "$* " in
  # CASES
  *) ;;
esac
for start in $unless; do
  case " $*" in *" $start"*) exec PROGRAM "$@" ;; esac
done
has_divider=
for argument; do
  shift
  case " $drop " in *" ${argument:-none} "*) continue ;; esac
  if [ "$argument" = -- ]; then
    # shellcheck disable=SC2086 # They are several words.
    set -- "$@" $count
    count='' has_divider=yes
  fi
  set -- "$@" "$argument"
done
# shellcheck disable=SC2086
set -- "$@" $count
# One on each line.
IFS='
'
for argument in $select; do
  [ "$argument$has_divider" = --yes ] || set -- "$@" "$argument"
done
exec PROGRAM "$@"
