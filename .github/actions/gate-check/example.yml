# A workflow that uses the action. In your own, name the action by its repository and a commit,
# as OWNER/REPOSITORY/.github/actions/gate-check@COMMIT, so that a pull request cannot change it.
name: gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate-check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/gate-check
        with:
          signers: ${{ vars.SUPERVISOR_SIGNERS }}
