#!/usr/bin/env bash
# Makes tests/fixtures/journal-FORMAT from a real run of two changes with scripted agents, and a hand-made change.
# With `unfinished`, makes unfinished-FORMAT.tar.gz: a whole repository and home, with that run cut short by a kill.
# Once a format has been released, its fixture stays as it is.
#
#   scripts/make-fixture.sh target/debug/supervisor [unfinished]
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  # shellcheck source=scripts/lib.sh
  source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
  [[ -x ${1:-} ]] || die "name the program, such as target/debug/supervisor"
  need_programs git bwrap jq
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cp "$1" "$scratch/supervisor"
  cp "${BASH_SOURCE[0]}" "$scratch/make"
  # The journal's hashes cover its paths, so those must be the same on every machine from the start.
  env -i PATH="/mnt:$PATH" HOME=/mnt/home XDG_RUNTIME_DIR=/mnt/run LANG=C.UTF-8 \
    bwrap --dev-bind / / --bind "$scratch" /mnt --chdir /mnt --die-with-parent bash make --inside "${2:-}"

  if [[ ${2:-} == unfinished ]]; then
    fixture=$(dirname "${BASH_SOURCE[0]}")/../tests/fixtures/unfinished-$(jq .format "$scratch/header").tar.gz
    tar -C "$scratch" --owner=0 --group=0 --numeric-owner --exclude='*.sample' --exclude='*.sock' \
      --exclude=receipts --exclude=files --exclude=passwd --exclude=group -czf "$fixture" home shop
    exit
  fi
  journal=$scratch/shop/.git/supervisor
  [[ ! -s $journal/journal.db-wal ]] || die "the journal is still open"
  ! grep -r -a -l -F -e "$scratch" -e "$PWD" -e "$HOME/" "$journal"/{journal.db,blobs} || die "those name this machine"
  fixture=$(dirname "${BASH_SOURCE[0]}")/../tests/fixtures/journal-$(jq .format "$scratch/header")
  rm -rf "$fixture"
  mkdir -p "$fixture"
  cp -r "$journal"/{journal.db,blobs} "$fixture"
  chmod -R u=rwX,go=rX "$fixture"
  exit
fi

mkdir -p home/.config/supervisor run shop
trap 'supervisor stop >/dev/null' EXIT
printf '[user]\nname = Ada\nemail = ada@example.com\n' >home/.gitconfig
cat >home/.config/supervisor/config.toml <<'TOML'
sandbox.env = ["STALL"]
roles.builder.agent = "writer"
roles.verifier.agent = "reader"
prices.scripted = { input = 3.0, output = 15.0 }

[agents.writer]
kind = "command"
model = "scripted"
command = ["sh", "-c", '''
command="echo $SUPERVISOR_ATTEMPT >$SUPERVISOR_CHANGE.txt"
printf '{"command": "%s"}\n{"input": 10000, "output": 2000}\n' "$command" >>"$SUPERVISOR_USAGE"
sh -c "$command"
[ "$SUPERVISOR_CHANGE" != "$STALL" ] || sleep 600
echo "I wrote $SUPERVISOR_CHANGE.txt. <follow-ups>Translate $SUPERVISOR_CHANGE.txt</follow-ups>"''']

[agents.reader]
kind = "command"
model = "scripted"
command = ["sh", "-c", '''
echo '{"input": 5000, "output": 1000}' >>"$SUPERVISOR_USAGE"
if grep -qx 1 prices.txt; then
  echo '{"verdict": "fail", "findings": [{"severity": "blocking", "summary": "Too cheap", "path": "prices.txt", "line": 1}]}'
else
  echo "{\"verdict\": \"pass\", \"resolved\": $SUPERVISOR_OPEN_FINDINGS}"
fi''']
TOML
cat >plan.toml <<'TOML'
task = "Open the shop"
summary = "Prices first, then the basket that uses them."
assumptions = ["Prices are in euros."]

[[changes]]
name = "prices"
task = "List the prices"
owns = ["prices.txt"]
criteria = [{ run = "test -e prices.txt", new = true }]

[[changes]]
name = "basket"
task = "Add a basket"
owns = ["basket.txt"]
after = ["prices"]
TOML

cd shop
printf '[[checks]]\nname = "tests"\nrun = "echo 1 passed"\n' >supervisor.toml
git init -q -b main
git add -A
git commit -q -m Start

if [[ $2 == unfinished ]]; then
  for name in sign till; do
    echo Open >"$(supervisor change new $name --task "Put up a $name")/$name.txt"
    supervisor verify $name
  done
  supervisor comment till till.txt:1 "It does not lock"
  supervisor stop
  STALL=basket supervisor run --plan ../plan.toml --land --detach
  until compgen -G "$HOME/.local/state/supervisor/*/worktrees/basket/basket.txt"; do sleep 0.1; done
  kill -9 "$(supervisor status --json | jq .supervisor.pid)"
  supervisor export | sed -n 1p >../header
  trap - EXIT
  exit
fi

supervisor run --plan ../plan.toml --land

sign=$(supervisor change new sign --task "Put up a sign")
echo Open >"$sign/sign.txt"
supervisor verify sign
supervisor comment sign sign.txt:1 "Say when"
supervisor dismiss F2 "It never closes"
supervisor land sign
supervisor stop
supervisor export | sed -n 1p >../header
