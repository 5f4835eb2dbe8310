#!/usr/bin/env bash
# Writes a .tar.gz and a .deb of a program that is already built into DIR, and prints their paths.
# scripts/package.sh builds one that suits other machines, and then runs this.
#
#   scripts/assemble-packages.sh PROGRAM DIR
set -euo pipefail
if (($# != 2)); then
  echo "usage: $0 PROGRAM DIR" >&2
  exit 2
fi
program=$(realpath -e -- "$1")
out=$(realpath -e -- "$2")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

# In Debian, `supervisor` is supervisord.
name=agent-supervisor
version=$("$program" --version)
version=${version##* }
architecture=$(dpkg --print-architecture)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# What both have, as it lies under a prefix such as /usr or ~/.local.
top=$name-$version-$(uname -m)-unknown-linux-gnu
prefix=$scratch/$top
share=$prefix/share
install -D "$program" "$prefix/bin/supervisor"
mkdir -p "$share"/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions,man/man1,"doc/$name"}
"$program" completions bash --man-pages "$share/man/man1" >"$share/bash-completion/completions/supervisor"
"$program" completions fish >"$share/fish/vendor_completions.d/supervisor.fish"
"$program" completions zsh >"$share/zsh/site-functions/_supervisor"
# supervisord has a supervisor.1. `man supervisor` finds this one too.
mv "$share"/man/man1/supervisor.{1,1agent}
gzip -9 --no-name "$share"/man/man1/*
cp -R README.md SECURITY.md LICENSE docs src/secrets/gitleaks.LICENSE "$share/doc/$name"
install -D -m 644 scripts/packaging/apparmor-profile "$share/$name/apparmor-profile"
chmod -R u=rwX,go=rX "$prefix"
tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$top.tar.gz" "$top"

root=$scratch/deb
mkdir -p "$root/DEBIAN"
mv "$prefix" "$root/usr"
mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
cp "$root/usr/share/doc/$name"/{LICENSE,copyright}
install scripts/packaging/{postinst,postrm} "$root/DEBIAN"
install -m 644 scripts/packaging/triggers "$root/DEBIAN"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<CONTROL
Package: $name
Version: $version
Architecture: $architecture
Maintainer: The supervisor contributors
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: bubblewrap, git (>= 1:2.36), libc6 (>= $(<scripts/packaging/glibc-version))
Recommends: ca-certificates, tmux
Section: devel
Priority: optional
Description: lands only the coding agent's diff that was checked and reviewed
 The supervisor command runs coding agents in sandboxed git worktrees, runs
 the project's checks on their work, and has a second agent review it.
 It is unrelated to supervisord.
CONTROL
deb=$out/${name}_${version}_$architecture.deb
# Debian 11 cannot read zstd, which Ubuntu's dpkg would choose.
dpkg-deb --root-owner-group -Zxz --build "$root" "$deb" >/dev/null
printf '%s\n' "$out/$top.tar.gz" "$deb"
