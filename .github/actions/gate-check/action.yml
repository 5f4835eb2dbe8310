name: supervisor gate-check
description: Checks that each new commit was accepted by the supervisor's gate. Run it after actions/checkout.

inputs:
  range:
    description: The commits to check, as A..B. By default, those that the pull request, merge group or push brings.
    required: false
  signers:
    description: Public keys to trust as well as `gate.signers` at A, one a line.
    required: false
  program:
    description: An installed supervisor. By default, the action builds its own version with cargo.
    required: false

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        RANGE: ${{ inputs.range }}
        SIGNERS: ${{ inputs.signers }}
        PROGRAM: ${{ inputs.program }}
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        HEAD: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha || github.event.after }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
