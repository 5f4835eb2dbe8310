#!/usr/bin/env bash
# The step of the action. action.yml sets its variables.
set -euo pipefail

die() {
  echo "error: $*" >&2
  exit 2
}

nothing_to_check() {
  echo "This push brings no commits."
  exit 0
}

# What a push has before a new branch, and after a deleted one.
is_zero() {
  [[ $1 =~ ^0+$ ]]
}

fetch_commit() {
  git cat-file -e "$1^{commit}" 2>/dev/null || git fetch --quiet --no-tags origin "$1"
}

[[ ${RANGE:-} || (${BASE:-} && ${HEAD:-}) ]] || die "this event names no commits. Set the input \`range\`."

deepen=()
[[ $(git rev-parse --is-shallow-repository) == false ]] || deepen=(--unshallow)
git fetch --quiet --no-tags "${deepen[@]}" origin \
  '+refs/heads/*:refs/remotes/origin/*' '+refs/attestations/*:refs/attestations/*'

if [[ -z ${RANGE:-} ]]; then
  if is_zero "$HEAD"; then nothing_to_check; fi
  fetch_commit "$HEAD"
  # A new branch, or one whose old commits a forced push has lost, answers for all that it adds to the default branch.
  if is_zero "$BASE" || ! fetch_commit "$BASE"; then
    [[ ${GITHUB_REF:-} != "refs/heads/$DEFAULT_BRANCH" ]] ||
      die "it is not known where $DEFAULT_BRANCH was before this push. Set the input \`range\`."
    BASE=refs/remotes/origin/$DEFAULT_BRANCH
    if git merge-base --is-ancestor "$HEAD" "$BASE"; then nothing_to_check; fi
  fi
  RANGE=$BASE..$HEAD
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ -z ${PROGRAM:-} ]]; then
  # From our own directory, since the checkout under judgement can configure cargo and rustup.
  (cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && cargo install --locked --path . --root "$scratch")
  PROGRAM=$scratch/bin/supervisor
fi

options=("--range=$RANGE")
if [[ ${SIGNERS:-} ]]; then
  printf '%s\n' "$SIGNERS" >"$scratch/signers"
  options+=(--signer "$scratch/signers")
fi
"$PROGRAM" gate-check "${options[@]}"
