# shellcheck shell=bash
# Sourced by the other scripts, so that each works on a machine that has only Rust.

die() {
  echo "error: $*" >&2
  exit 1
}

# An ordinary user's PATH often lacks the sbin directories, where `ip` lives.
have() {
  PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null
}

need_cargo() {
  # rustup only edits login profiles, which a CI shell does not read.
  have cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  have cargo || die "cargo is not installed. Install Rust with rustup (https://rustup.rs), then run this again."
}

as_root() {
  if [[ $EUID == 0 ]]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "sudo is not installed. As root, run: $*"
  fi
}

# package_for MANAGER PROGRAM
package_for() {
  case $1:$2 in
    apt-get:cc) echo build-essential ;;
    apt-get:ssh | apt-get:ssh-keygen) echo openssh-client ;;
    apt-get:srun) echo slurm-client ;;
    apt-get:sshd | dnf:sshd) echo openssh-server ;;
    dnf:gpg) echo gnupg2 ;;
    dnf:ip) echo iproute ;;
    dnf:shellcheck) echo ShellCheck ;;
    dnf:slurmctld | dnf:slurmd) echo "slurm-$2" ;;
    dnf:srun) echo slurm ;;
    dnf:ssh) echo openssh-clients ;;
    pacman:slurmctld | pacman:slurmd | pacman:srun) echo slurm-llnl ;;
    *:bwrap) echo bubblewrap ;;
    *:cc) echo gcc ;;
    *:cmp) echo diffutils ;;
    *:gpg) echo gnupg ;;
    *:ip) echo iproute2 ;;
    *:munged) echo munge ;;
    *:node) echo nodejs ;;
    *:nsenter | *:setpriv | *:unshare) echo util-linux ;;
    *:ssh | *:ssh-keygen | *:sshd) echo openssh ;;
    *) echo "$2" ;;
  esac
}

# Debian starts and enables a service when it installs it. The tests start their own, in namespaces of their own.
apt_install_without_services() (
  enabled_services() {
    find /etc/systemd/system/*.wants /etc/rc[2-5].d -type l 2>/dev/null | sort || true
  }
  before=$(enabled_services)
  policy=/usr/sbin/policy-rc.d
  # A machine that has a policy keeps it.
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
    as_root chmod +x "$policy"
  fi
  status=0
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" || status=$?
  for link in $(comm -13 <(echo "$before") <(enabled_services)); do
    case $link in
      /etc/rc2.d/S*) as_root update-rc.d "${link##*/S??}" disable ;;
      /etc/systemd/*) as_root rm -f "$link" ;;
    esac
  done
  return $status
)

# Installs the system packages for whichever of the named programs are missing.
need_programs() {
  local program manager missing=() packages=()
  for program; do
    have "$program" || missing+=("$program")
  done
  ((${#missing[@]})) || return 0

  for manager in apt-get dnf pacman ''; do
    have "$manager" && break
  done
  [[ $manager ]] || die "found no apt-get, dnf or pacman. Install these, then run this again: ${missing[*]}"
  for program in "${missing[@]}"; do
    packages+=("$(package_for "$manager" "$program")")
  done

  echo "Installing with $manager: ${packages[*]}" >&2
  case $manager in
    apt-get)
      # One broken third-party source fails the update without affecting these packages.
      as_root apt-get update -qq || true
      apt_install_without_services "${packages[@]}"
      ;;
    dnf) as_root dnf install -q -y "${packages[@]}" ;;
    pacman) as_root pacman -S --needed --noconfirm "${packages[@]}" ;;
  esac >&2
}

# need_conda PROGRAM=VERSION...: installs each from conda-forge under .tools, and puts it on PATH.
need_conda() {
  local pin program prefix
  for pin; do
    program=${pin%%=*}
    prefix=$PWD/.tools/${pin/=/-}
    # The link is made last, so that an interrupted install is done again.
    [[ .tools/bin/$program -ef $prefix/bin/$program ]] && continue
    rm -rf "$prefix" ".tools/bin/$program"
    if have micromamba; then
      echo "Installing $pin from conda-forge into .tools" >&2
      micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$pin" >&2
      mkdir -p .tools/bin
      ln -s "$prefix/bin/$program" ".tools/bin/$program"
    elif ! have "$program"; then
      die "$program is not on PATH, and neither is micromamba, which would install it." \
        "Install micromamba (https://mamba.readthedocs.io) or $program ${pin#*=}, then run this again."
    fi
  done
  # Only the links, since an environment also holds a git and a perl of its own.
  PATH=$PWD/.tools/bin:$PATH
}

# install_agents DIR [SCRIPT]: installs the packages that DIR pins. Of their install scripts only SCRIPT is run.
install_agents() (
  cd "$1" || exit
  # Written last, so that an interrupted install is done again.
  stamp=node_modules/.installed
  cat package.json package-lock.json | cmp -s - "$stamp" && return

  echo "Installing the pinned packages into $1/node_modules" >&2
  npm ci --ignore-scripts --no-audit --no-fund >&2
  if (($# > 1)); then node "node_modules/$2" >&2; fi
  cat package.json package-lock.json >"$stamp"
)
