# A Debian virtual machine with the agents that the tests run, and what scripts/package.sh needs.
# It sees only the folders that you give to `limactl start --mount`.
minimumLimaVersion: 2.0.0

base:
  - template:_images/debian-13

containerd:
  system: false
  user: false

provision:
  - mode: system
    script: |
      #!/bin/sh
      set -eu
      # Lima runs this at every start.
      command -v codex && exit
      export DEBIAN_FRONTEND=noninteractive
      apt-get update
      apt-get install -y --no-install-recommends \
        bubblewrap build-essential ca-certificates git nodejs npm python3-venv rustup tmux
      npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
  - mode: user
    script: |
      #!/bin/sh
      set -eu
      rustup default || rustup default 1.95
