# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this use its variables.
# Published projects, fetched from their registries into a scratch home, for the scripts that try the supervisor on them.

# shellcheck source=scripts/scratch.sh
source "$(dirname "${BASH_SOURCE[0]}")/scratch.sh"

# describe NAME sets its registry and version, a source file, a sed script that breaks that file, and how that shows.
describe() {
  case $1 in
    strsim) set -- cargo 0.11.1 src/lib.rs 's/count += 1/count += 2/' 'test result: FAILED' ;;
    semver) set -- cargo 1.0.26 src/eval.rs 's/ver.major > cmp.major/ver.major < cmp.major/' 'test result: FAILED' ;;
    regex-syntax) set -- cargo 0.8.5 src/utf8.rs 's/1 => 0x007F/1 => 0x007E/' 'test result: FAILED' ;;
    fastq) set -- npm 1.19.1 queue.js 's/counter++/counter += 2/' 'not ok' ;;
    minimist) set -- npm 1.2.8 index.js 's/? Number(val)/? String(val)/' 'not ok' ;;
    itsdangerous) set -- pip 2.2.0 src/itsdangerous/timed.py 's/age > max_age/age < max_age/' '[0-9]+ failed' ;;
    markupsafe) set -- pip 3.0.2 src/markupsafe/_native.py 's/"&gt;"/"\&lt;"/' '[0-9]+ failed' ;;
    *) die "there is no project called $1 in ${BASH_SOURCE[0]}" ;;
  esac
  registry=$1 version=$2 file=$3 bug=$4 symptom=$5 remark='// A remark.'
  [[ $registry != pip ]] || remark='# A remark.'
}

fetch_cargo() {
  cargo init -q --name holder --vcs none --lib
  cargo add -q "$1@=$version"
  cargo vendor -q vendor >/dev/null
  mv "vendor/$1" project
  rm project/.cargo-checksum.json
  echo target >>project/.gitignore
}

fetch_npm() {
  tar -xzf "$(npm pack --silent "$1@$version")"
  mv package project
  printf '%s\n' node_modules coverage .nyc_output >>project/.gitignore
}

fetch_pip() {
  python3 -m venv fetcher
  fetcher/bin/pip download -q --no-deps --no-binary "$1" "$1==$version"
  mkdir project
  tar -xzf ./*.tar.gz --strip-components=1 -C project
  rm -rf project/src/*.egg-info
  printf '%s\n' .venv __pycache__ '*.egg-info' '*.so' >>project/.gitignore
}

# Makes a repository of the project, and enters it.
start_project() {
  describe "$1"
  cd "$(mktemp -d "$scratch/$1-XXXX")" || return
  "fetch_$registry" "$1"
  mv project "$PWD.git"
  cd "$PWD.git" || return
  commit_all
}

# Like `enter_scratch`, with this machine's toolchains and registries.
use_program() {
  need_cargo
  need_programs cc git bwrap node npm python3
  python3 -c 'import ensurepip' 2>/dev/null || need_programs python3-venv

  enter_scratch "$1"
  echo 'gate.reviewers = []' >"$config"

  passed+=("RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}" "PYENV_ROOT=${PYENV_ROOT:-$HOME/.pyenv}")
  local variable
  for variable in $(compgen -e); do
    case ${variable^^} in
      *_PROXY | SSL_CERT_* | *_CA_BUNDLE | NODE_EXTRA_CA_CERTS | PIP_CERT | PIP_INDEX_URL | NPM_CONFIG_REGISTRY)
        passed+=("$variable=${!variable}")
        ;;
    esac
  done
}
