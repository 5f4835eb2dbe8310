#!/usr/bin/env bash
# Makes a bundle of attested commits, signed by a key that is then thrown away.
# Once a format has been released, its bundle in tests/fixtures stays as it is.
#
#   scripts/make-attestation-fixture.sh target/debug/supervisor tests/fixtures/attestations-1.bundle
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  # shellcheck source=scripts/lib.sh
  source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
  [[ -x ${1:-} && ${2:-} ]] || die "name the program, such as target/debug/supervisor, and the bundle to write"
  need_programs git bwrap make
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir "$scratch/bin"
  cp "$1" "$scratch/bin/supervisor"
  env -i PATH="$scratch/bin:/usr/bin:/bin" HOME="$scratch/home" LANG=C.UTF-8 bash "${BASH_SOURCE[0]}" --inside
  cp "$scratch/home/bundle" "$2"
  exit
fi

mkdir -p ~/.config/supervisor ~/project
cd ~/project
trap 'supervisor stop >/dev/null' EXIT
printf '[user]\nname = Test\nemail = test@example.com\n' >~/.gitconfig
reviewer='roles.verifier.agent = "script"
agents.script = { kind = "command", command = ["echo", "{\"verdict\": \"pass\"}"] }'

# land NAME USER_SETTINGS FILE CONTENT [OPTION]...
land() {
  local worktree
  printf '%s\n%s\n' "$reviewer" "$2" >~/.config/supervisor/config.toml
  worktree=$(supervisor change new "$1")
  printf '%s\n' "$4" >"$worktree/$3"
  [[ $3 != supervisor.toml ]] || supervisor approve "$1"
  supervisor verify "$1" || [[ ${5:-} == --override ]]
  supervisor land "$1" "${@:5}"
  git tag "$1"
}

git init -q -b main
printf 'test:\n\tgrep -q good value\n' >Makefile
git add .
git commit -qm Start
land detected '' value good
land policy '' supervisor.toml "setup = 'true'
checks = [{ name = 'tests', run = 'make test', timeout = '1m' }]
gate = { protected = ['Makefile'], signers = ['$(supervisor key)'] }
roles.verifier.prompt = 'Review this.'"
land honest '' test_value.py 'assert True'
land unconfined 'sandbox.kind = "none"' value 'good enough'
land other-policy 'gate.reviewers = []' value 'good as it is'
land overridden '' value bad --override 'No time'
git bundle create -q ~/bundle --tags HEAD main
