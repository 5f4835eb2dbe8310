#!/usr/bin/env bash
# Runs the tests of real ACP agents on opencode and Copilot CLI as well as Gemini CLI. It installs 600 MB more.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/lib.sh

need_programs cmp node npm
install_agents tests/clis/acp
ACP_AGENTS="gemini opencode copilot" scripts/test.sh --test suite -- real_acp:: "$@"
