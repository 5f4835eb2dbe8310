#!/usr/bin/env bash
# Installs a .deb of scripts/package.sh in a fresh Debian root, and runs the demo there as an ordinary user.
# Then adds supervisord and AppArmor, and removes the package. Needs root. No profile is loaded into the kernel.
#
#   scripts/check-package.sh DEB [SUITE [MIRROR]]
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
[[ -f ${1:-} ]] || die "usage: $0 DEB [SUITE [MIRROR]]"
((EUID == 0)) || die "making a Debian root takes root. Run: sudo $0 $*"

need_programs debootstrap unshare
PATH=$PATH:/usr/sbin:/sbin
# /tmp often allows no devices.
root=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$root" "$root.log"' EXIT
chmod 755 "$root"

# step WHAT COMMAND...
step() {
  echo "$1" >&2
  "${@:2}" >"$root.log" 2>&1 || die "that failed: $(tail -n 30 "$root.log")"
}

# inside SCRIPT: with mounts and processes of its own. In a mere chroot, the kernel refuses user namespaces.
# There is no /sys, so AppArmor looks disabled.
inside() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --kill-child \
    sh -ec 'mount --bind "$0" "$0"; cd "$0"; mount -t proc proc proc; mount -t devpts devpts dev/pts
      pivot_root . mnt; umount -l /mnt; sh -exc "$1"' "$root" "$1"
}

step "Making a Debian root" unshare --mount debootstrap --variant=minbase "${2:-stable}" "$root" "${@:3:1}"
cp "$1" "$root/package.deb"
# No package may start a service.
install <(printf '#!/bin/sh\nexit 101\n') "$root/usr/sbin/policy-rc.d"
install='apt-get install -y --no-install-recommends'

step "Installing the package, without AppArmor" inside "apt-get update; $install /package.deb; useradd -m user"
step "Running the demo as an ordinary user, with no network" inside "unshare --net runuser -l user -c 'supervisor demo'"
step "Reading the man pages" inside "$install man-db; man supervisor | grep gate-check; man supervisor-change-new"
step "Installing supervisord beside it" inside "$install supervisor; dpkg --verify agent-supervisor; supervisor --version"
step "Installing AppArmor" inside "$install apparmor"

profile=/etc/apparmor.d/agent-supervisor
if [[ -e $root/etc/apparmor.d/abi/4.0 ]]; then
  step "Compiling the profile" inside "apparmor_parser --skip-kernel-load --skip-cache $profile"
else
  step "Seeing that this older AppArmor got no profile" test ! -e "$root$profile"
fi
step "Removing the package" inside "dpkg --remove agent-supervisor; test ! -e $profile; test ! -e /usr/bin/supervisor"
echo "The package works on Debian $(<"$root/etc/debian_version")."
