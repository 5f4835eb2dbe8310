# shellcheck shell=bash
# A scratch home and tmux server, for the scripts that try the program from outside.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

passed=()

# enter_scratch PATH_TO_SUPERVISOR: sets `program`, `scratch` and the user's `config`. All goes when the script ends.
enter_scratch() {
  [[ -x $1 ]] || die "name the program to try, such as target/release/supervisor"
  program=$(realpath "$1")
  scratch=$(mktemp -d)
  cd "$scratch" || return
  trap clean_up EXIT
  mkdir -p home/.config/supervisor run
  printf '[user]\nname = Test\nemail = test@example.com\n[gc]\nauto = 0\n' >home/.gitconfig
  # shellcheck disable=SC2034 # The scripts that source this write it.
  config=$scratch/home/.config/supervisor/config.toml
}

clean_up() {
  # The dashboard goes first, so that nothing writes to the directory once the daemon has stopped.
  inside tmux kill-server 2>/dev/null || true
  supervisor stop >/dev/null 2>&1 || true
  chmod -R u+rwX "$scratch"
  rm -rf "$scratch"
}

# Runs a command with what is `passed`, and with no login or other setting of the user's.
inside() {
  env -i "${passed[@]}" PATH="$PATH" HOME="$scratch/home" XDG_RUNTIME_DIR="$scratch/run" TMUX_TMPDIR="$scratch/run" \
    LANG=C.UTF-8 TERM=xterm-256color "$@"
}

supervisor() {
  inside "$program" "$@"
}

# Makes a repository of the current directory.
commit_all() {
  inside git init -q -b main
  inside git add -A
  inside git commit -q -m Start
}

describe_machine() {
  echo "$(nproc) cores; $(git --version); $(stat -f -c %T .); load $(cut -d' ' -f1-3 /proc/loadavg)"
}

# expect LABEL FOUND OPERATOR WANTED
expect() {
  printf '  %-44s %s\n' "$1" "$2"
  test "$2" "$3" "$4" || die "expected $3 $4 for: $1"
}

# The builder adds a file of its change's name, and the verifier passes it.
use_instant_agents() {
  cat >"$config" <<'TOML'
roles.builder.agent = "write"
roles.verifier.agent = "pass"
agents.write = { kind = "command", command = ["sh", "-c", "echo $SUPERVISOR_CHANGE > $SUPERVISOR_CHANGE.txt"] }
agents.pass = { kind = "command", command = ["echo", '{"verdict": "pass"}'] }
TOML
}

# write_plan SIZE: a plan.toml of that many independent changes for those agents.
write_plan() {
  local number
  for ((number = 1; number <= $1; number++)); do
    printf '[[changes]]\nname = "c%d"\ntask = "Add a file"\nowns = ["c%d.txt"]\n' "$number" "$number"
  done >"$scratch/plan.toml"
}
