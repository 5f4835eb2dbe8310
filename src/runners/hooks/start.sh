# shellcheck shell=sh
# Read by a check's shell before its command, to put the hooks in the environment.
supervisor_hooks=HOOKS
export PYTHONPATH="$supervisor_hooks/python${PYTHONPATH:+:$PYTHONPATH}"
export NODE_OPTIONS="--require \"$supervisor_hooks/preload.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}"
# shellcheck disable=SC2043 # The list is filled in.
for supervisor_program in PROGRAMS; do
  # One that is missing must stay so.
  if command -v "$supervisor_program" >/dev/null; then
    PATH="$supervisor_hooks/bin/$supervisor_program:$PATH"
  fi
done
