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
    apt-get:ssh-keygen) echo openssh-client ;;
    dnf:gpg) echo gnupg2 ;;
    dnf:ip) echo iproute ;;
    dnf:shellcheck) echo ShellCheck ;;
    *:bwrap) echo bubblewrap ;;
    *:cc) echo gcc ;;
    *:cmp) echo diffutils ;;
    *:gpg) echo gnupg ;;
    *:ip) echo iproute2 ;;
    *:node) echo nodejs ;;
    *:setpriv | *:unshare) echo util-linux ;;
    *:ssh-keygen) echo openssh ;;
    *) echo "$2" ;;
  esac
}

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
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}"
      ;;
    dnf) as_root dnf install -q -y "${packages[@]}" ;;
    pacman) as_root pacman -S --needed --noconfirm "${packages[@]}" ;;
  esac >&2
}

# install_agents DIR [SCRIPT]: installs the packages that DIR pins. Of their install scripts only SCRIPT is run.
install_agents() (
  cd "$1" || exit
  # Written last, so that an interrupted install is done again.
  stamp=node_modules/.installed
  cat package.json package-lock.json | cmp -s - "$stamp" && return

  echo "Installing the pinned agents into $1/node_modules" >&2
  npm ci --ignore-scripts --no-audit --no-fund >&2
  if (($# > 1)); then node "node_modules/$2" >&2; fi
  cat package.json package-lock.json >"$stamp"
)
