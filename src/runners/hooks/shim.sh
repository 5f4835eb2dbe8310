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

unless='' drop='' added=''
case "$* " in
  # CASES
  *) ;;
esac
for start in $unless; do
  case " $*" in *" $start"*) exec PROGRAM "$@" ;; esac
done
for argument; do
  shift
  case " $drop " in
    *" ${argument:-none} "*) ;;
    *) set -- "$@" "$argument" ;;
  esac
done
# One on each line.
IFS='
'
for argument in $added; do
  case "$argument $IFS$*$IFS" in
    "-- "*"$IFS--$IFS"*) ;;
    *) set -- "$@" "$argument" ;;
  esac
done
exec PROGRAM "$@"
