#!/usr/bin/env bash
# Times the supervisor's own work against git's, in turns, and fails if a ratio of medians misses its target.
#
#   scripts/bench.sh target/release/supervisor [FILES]... [gate|moved|change|checkout|run|memory]...
set -euo pipefail
# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

sizes=() rows=()
for choice in "${@:2}"; do
  case $choice in
    gate | moved | change | checkout | run | memory) rows+=("$choice") ;;
    *) [[ $choice =~ ^[1-9][0-9]{2,}$ ]] || die "\`$choice\` is neither a row nor a number of files from 100" ;;&
    [1-9]*) sizes+=("$choice") ;;
  esac
done
((${#sizes[@]})) || sizes=(5000 50000)
((${#rows[@]})) || rows=(gate moved change checkout run memory)
small=100
edited=20
most_megabytes=100
need_programs git bwrap jq time
enter_scratch "${1:-}"

# In this shell, since starting `env` for each command would bring every ratio closer to 1.
for name in $(compgen -e); do [[ $name == PATH ]] || export -n "${name?}"; done
export HOME=$scratch/home XDG_RUNTIME_DIR=$scratch/run LANG=C.UTF-8 GIT_CONFIG_NOSYSTEM=1

cat >"$config" <<'TOML'
roles.builder.agent = "write"
roles.verifier.agent = "pass"
agents.write = { kind = "command", command = ["sh", "-c", "echo $SUPERVISOR_CHANGE >> d0/d0/f0.txt"] }
agents.pass = { kind = "command", command = ["echo", '{"verdict": "pass"}'] }
TOML

wants() {
  [[ " ${rows[*]} " == *" $1 "* ]]
}

quietly() {
  "$@" >"$scratch/output" 2>&1 || die "$* failed: $(tail "$scratch/output")"
}

# Git reads a file again for as long as its index is no younger, in whole seconds.
settle() {
  sleep 1
  quietly git -C "$1" status
  sync -f .
}

# enter_repository FILES [SETTING]: a new, packed one. A file has 2.4 kB; a directory has 25, two levels deep.
enter_repository() {
  "$program" stop >/dev/null 2>&1 || true
  files=$1
  cd "$(mktemp -d "$scratch/repo-XXXX")"
  git init -q -b main
  awk -v files="$files" -v setting="${2:-}" 'BEGIN {
    print "commit refs/heads/main\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata <<END\nStart\nEND"
    print "M 644 inline supervisor.toml\ndata <<END\n" setting
    print "[[checks]]\nname = \"tests\"\nrun = \"stat -c %.6Z ../git/config\"\nEND"
    for (n = 0; n < files; n++) {
      printf "M 644 inline d%d/d%d/f%d.txt\ndata <<END\n", n / 1000, n / 25 % 40, n % 25
      for (line = 0; line < 50; line++) printf "let value_%02d = compute(%10d, \"some text\");\n", line, rand() * 1e9
      print "END"
    } }' | git fast-import --quiet --depth=0
  git reset -q --hard
  settle .
}

# edit DIRECTORY OFFSET TEXT: appends to files that are spread evenly over the tree.
edit() {
  local n
  for ((n = $2; n < files; n += files / edited)); do
    echo "$3" >>"$1/d$((n / 1000))/d$((n / 25 % 40))/f$((n % 25)).txt"
  done
}

# Appends the microseconds that a command takes to the file $1.
timed() {
  local started=${EPOCHREALTIME/[.,]/}
  quietly "${@:2}"
  echo $((${EPOCHREALTIME/[.,]/} - started)) >>"$scratch/$1"
}

# The first round warms both sides, and is not counted.
median() {
  tail -n +2 "$scratch/$1" | sort -n | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'
}

# judge LABEL TARGET [OURS]: without a target, it only reports.
judge() {
  awk -v label="$1" -v target="$2" -v files="$files" -v ours="$(median "${3:-ours}")" -v gits="$(median gits)" 'BEGIN {
    is_missed = target && ours > target * gits
    printf "%-26s %6d files %8.1f ms, git %7.1f ms %6.2fx", label, files, ours / 1000, gits / 1000, ours / gits
    print target ? sprintf(", at most %4gx  %s", target, is_missed ? "MISSED" : "met") : ""
    exit is_missed }' || is_missed=1
}

# gate_check LABEL TARGET
gate_check() {
  local round
  quietly "$program" verify edit
  quietly "$program" stop
  settle "$worktree"
  rm -f "$scratch"/{ours,gits}
  for ((round = 0; round <= 21; round++)); do
    timed gits git -C "$worktree" status --porcelain
    timed ours "$program" gate-check edit
  done
  judge "$1" "$2"
}

# against_worktree_add COMMAND: neither side pays for what the other left unwritten.
against_worktree_add() {
  local round
  rm -f "$scratch"/{ours,gits,whole}
  for ((round = 0; round <= (files > 10000 ? 3 : 9); round++)); do
    sync -f .
    timed gits git worktree add --detach "$PWD-$1-$round"
    sync -f .
    "$1" "$round"
  done
}

new_change() {
  quietly "$program" stop
  timed ours "$program" change new "new-$1"
}

# The check prints when the last file of its checkout was written, and the journal has its start and its end.
check() {
  local started finished log written
  edit "$worktree" 0 "round $1"
  quietly "$program" verify edit
  read -r started finished log < <("$program" log edit --json | jq --slurp --raw-output '
    def last(kind): map(select(.kind == kind))[-1];
    "\(last("check-started").at) \(last("check-finished") | "\(.at) \(.log)")"')
  started=$(date -d "$started" +%s%6N) finished=$(date -d "$finished" +%s%6N) written=$(<".git/supervisor/blobs/$log")
  echo $((${written/./} - started)) >>"$scratch/ours"
  echo $((finished - started)) >>"$scratch/whole"
}

by_hand() {
  git worktree add -b "$1" "$PWD-$1" && echo "$1" >>"$PWD-$1/d0/d0/f0.txt" &&
    git -C "$PWD-$1" commit -am "$1" && git merge "$1"
}

whole_run() {
  local round
  enter_repository "$small"
  rm -f "$scratch"/{ours,gits}
  for ((round = 0; round <= 11; round++)); do
    sync -f .
    timed gits by_hand "hand-$round"
    sync -f .
    timed ours "$program" run "Add a line" --route build --name "run-$round" --land
    quietly "$program" stop
  done
  judge "a whole run" 15
}

# bulk LABEL COMMAND: after COMMAND in a new worktree, both the client and the daemon must refuse it.
bulk() {
  local started millis daemon kilobytes verdict=met
  (cd "$("$program" change new bulk 2>/dev/null)" && sh -c "$2")
  started=${EPOCHREALTIME/[.,]/}
  command time -q -f %M -o "$scratch/peaks" "$program" gate-check bulk --json >"$scratch/answers" || true
  millis=$(((${EPOCHREALTIME/[.,]/} - started) / 1000))
  "$program" verify bulk --json >>"$scratch/answers" 2>/dev/null || true
  daemon=$("$program" status --json | jq .supervisor.pid)
  awk '/^VmHWM:/ { print $2 }' "/proc/$daemon/status" >>"$scratch/peaks"
  kilobytes=$(sort -n "$scratch/peaks" | tail -1)
  quietly jq --slurp --exit-status 'map(any(.reasons[]; .code == "too-large")) == [true, true]' "$scratch/answers"
  ((kilobytes <= most_megabytes * 1000)) || verdict=MISSED is_missed=1
  printf '%-26s refused in %10d ms, peak memory %4d MB, at most %d MB  %s\n' \
    "$1" "$millis" $((kilobytes / 1000)) "$most_megabytes" "$verdict"
  quietly "$program" change rm bulk --force
}

describe_machine
for size in "${sizes[@]}"; do
  wants gate || wants moved || wants change || wants checkout || break
  enter_repository "$size" "gate.reviewers = []"
  worktree=$("$program" change new edit 2>/dev/null)
  edit "$worktree" 0 "an edit"
  ! wants gate || gate_check "gate-check" 1.25
  edit . 1 "another's edit"
  git commit -qam "Move the target"
  ! wants moved || gate_check "gate-check, target moved" 3
  if wants change; then
    against_worktree_add new_change
    judge "a new change" 1.2
  fi
  if wants checkout; then
    health=$("$program" doctor || true)
    [[ $health == *"with overlays"* ]] || die "the checkout row needs overlays; see \`supervisor doctor\`"
    quietly "$program" launch --detach --no-tmux
    against_worktree_add check
    judge "a checkout for a check" 0.2
    judge "  with the check itself" 0 whole
  fi
done
! wants run || whole_run
if wants memory; then
  enter_repository "$small"
  bulk "a 1 GB file" "truncate -s 1G big"
  bulk "200,000 new files" "mkdir many && cd many && seq 200000 | xargs touch"
fi
echo "load $(cut -d' ' -f1-3 /proc/loadavg)"
[[ -z ${is_missed:-} ]] || die "a target was missed"
