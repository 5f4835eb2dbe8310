#!/bin/sh
# Runs a command in a new network namespace that has only loopback, so that
# the real agent CLIs can reach nothing but the scripted model. With MEMORY_DIR,
# that empty directory becomes a tmpfs of the command's own, and its TMPDIR.
#
#   scripts/isolate.sh COMMAND [ARG]...
set -eu

if [ $# -eq 0 ]; then
  echo "usage: $0 COMMAND [ARG]..." >&2
  exit 2
fi

# shellcheck disable=SC2016 # The inner shell expands it.
loopback_up='PATH=$PATH:/usr/sbin:/sbin ip link set lo up &&
  if [ -n "${MEMORY_DIR:-}" ] && mount -t tmpfs tmpfs "$MEMORY_DIR"; then export TMPDIR="$MEMORY_DIR"; fi &&
  unset MEMORY_DIR && exec "$@"'
namespaces=--net
[ -z "${MEMORY_DIR:-}" ] || namespaces=-nm

if unshare "$namespaces" true 2>/dev/null; then
  exec unshare "$namespaces" sh -c "$loopback_up" sh "$@"
fi

# A user namespace lends the capability to raise loopback. It is dropped
# afterwards, as bubblewrap refuses an ordinary user who holds capabilities.
as_user() {
  exec unshare --map-current-user --keep-caps "$namespaces" sh -c "$loopback_up" sh \
    setpriv --inh-caps=-all --ambient-caps=-all -- "$@"
}

if ! (as_user true); then
  echo "error: cannot make a network namespace. That takes root or unprivileged user namespaces," >&2
  echo "which Ubuntu restricts (sysctl kernel.apparmor_restrict_unprivileged_userns), as does Docker." >&2
  exit 1
fi
as_user "$@"
