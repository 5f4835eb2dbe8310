#!/usr/bin/env bash
# Takes one change from task to landing, with the real supervisor and scripted agents, in a scratch home.
# Fails if a step does not exit as the story says. DEMO_PAUSE is the seconds between steps on a terminal.
#
#   demo/run.sh PATH_TO_SUPERVISOR
# shellcheck disable=SC2016 # Commands are shown as they are typed, and expanded when they run.
set -euo pipefail

if [[ $# != 1 || ! -f $1 || ! -x $1 ]]; then
  echo "usage: $0 PATH_TO_SUPERVISOR (\`supervisor demo\` runs this)" >&2
  exit 2
fi
binary=$(realpath "$1")
demo=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

pause=0 bold='' dim='' cyan='' plain=''
if [[ -t 1 ]]; then
  pause=${DEMO_PAUSE:-1.5}
  [[ ${NO_COLOR:-} || ${TERM:-dumb} == dumb ]] || bold=$'\e[1m' dim=$'\e[2m' cyan=$'\e[1;36m' plain=$'\e[0m'
fi

supervisor() {
  "$binary" "$@"
}

# say HEADING LINE...
say() {
  printf '\n%s\n' "$cyan$1$plain"
  printf '%s\n' "${@:2}"
  sleep "$pause"
}

# step STATUS COMMAND
step() {
  local status=0
  printf '\n%s\n' "$dim\$$plain $bold$2$plain"
  eval "$2" 2>&1 || status=$?
  if [[ $status != "$1" ]]; then
    echo "error: the demo expected exit status $1 from that command, and got $status" >&2
    exit 1
  fi
  [[ $status == 0 ]] || echo "$dim(exit status $status)$plain"
  sleep "$pause"
}

# field NAME: the first string of that name in the JSON on stdin.
field() {
  [[ $(cat) =~ \"$1\":\"([^\"]*)\" ]] && echo "${BASH_REMATCH[1]}"
}

clean_up() {
  supervisor --root "$scratch/pager" stop >/dev/null 2>&1 || true
  rm -rf "$scratch"
}

scratch=$(mktemp -d -t supervisor-demo.XXXXXX)
trap clean_up EXIT
# Nothing of the user's own is read or written: no settings, no logins and no repository.
unset "${!GIT_@}" "${!XDG_@}"
export HOME=$scratch/home GIT_CONFIG_NOSYSTEM=1 GIT_PAGER=cat
mkdir -p "$HOME/.config/supervisor"
cp -R "$demo/agents" "$HOME/agents"
cp -R "$demo/project" "$scratch/pager"
cat >"$HOME/.config/supervisor/config.toml" <<'TOML'
[agents]
scripted-builder = { kind = "command", command = ["~/agents/builder.sh"] }
scripted-reviewer = { kind = "command", command = ["~/agents/reviewer.sh"] }

[roles]
builder.agent = "scripted-builder"
verifier.agent = "scripted-reviewer"
TOML
cd "$scratch/pager"
git config --global user.name Demo
git config --global user.email demo@example.com
git init -q -b main
git add .
git commit -q -m "Count the pages of a list"

say "What lands is, byte for byte, what was checked and reviewed." \
  "The supervisor, git and the sandbox here are real. The two agents are scripted (demo/agents)," \
  "in place of Claude Code and Codex, so no model is called and nothing is spent."

say "1. A bug" "Twenty items at ten a page should make two pages."
step 0 './pages.sh 20 10'

say "2. A blocking finding" \
  "The builder fixes it in a sandboxed worktree. The tests pass, but the reviewer tries to break it." \
  "This project allows one attempt, so that the run stops here; by default it would repair unasked."
step 1 'supervisor run "Fix the off-by-one in the page count" --name fix'

say "3. The gate refuses" "The builder called it ready to merge. Its word is not evidence."
step 1 'supervisor gate-check fix'

say "4. A repair" "The builder gets the finding, and a word from you. A new diff needs new checks and a new review."
step 0 'supervisor send fix "An empty list has no pages." --wait'
step 0 'supervisor diff fix'

say "5. Acceptance is bound to the digest" "The evidence is for the SHA-256 of that exact diff, and for no other."
step 0 'supervisor gate-check fix'
digest=$(supervisor gate-check fix --json | field diff_sha256)
# shellcheck disable=SC2034 # The steps below use it.
worktree=$(supervisor status --json | field worktree)

say "6. One more edit is refused as stale" "Someone slips a line into the change's worktree after the review."
step 0 'echo "# harmless, surely" >>"$worktree/pages.sh"'
step 1 'supervisor land fix'

say "7. Undone, it is accepted again" "The same bytes have the same digest, so nothing has to run a second time."
step 0 'sed -i /harmless/d "$worktree/pages.sh"'
step 0 'supervisor gate-check fix'

say "8. Landing" "One commit, which names the digest that was verified."
step 0 "supervisor land fix --digest ${digest:0:12}"
step 0 'git log -1 --stat'
step 0 './pages.sh 20 10; ./pages.sh 0 10'

say "Your turn" "In your own project: supervisor doctor, then supervisor run \"your task\""
