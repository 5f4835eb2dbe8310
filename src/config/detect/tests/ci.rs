use super::{Listed, checks, detected};
use crate::config::detect::uncovered;

const PACKAGE: &str = r#"package.json:{"scripts": {
    "test": "jest", "cover": "c8 npm test", "style": "eslint .", "all": "run-s style test", "loop": "npm run loop",
    "check:site": "npm run ship", "ship": "wrangler deploy", "format": "prettier --write .", "bench": "node b.js"
}}"#;

fn workflow(job: &str) -> String {
    format!(".github/workflows/ci.yml:on: [pull_request]\njobs:\n  ci: {job}")
}

fn running(script: &str) -> String {
    workflow(&serde_json::json!({"steps": [{"run": script}]}).to_string())
}

/// What is taken from CI, and what is then left.
fn outcome(files: &[&str]) -> (Vec<String>, Vec<String>) {
    let all = detected(files).commands.checks;
    let commands: Vec<_> = all.iter().map(|check| check.run.as_str()).collect();
    (checks(files, true), uncovered(&Listed(files), &commands).unwrap())
}

#[test]
fn a_plain_command_that_checks_something_is_taken() {
    for (project, script, taken) in [
        (&["Cargo.toml"][..], "cargo test --all-features", "cargo test --all-features"),
        (&["Cargo.toml", "clippy.toml"], "cargo clippy -- -Dwarnings", "cargo clippy -- -Dwarnings"),
        (&["Cargo.toml"], "cargo clippy --benches", "cargo clippy --benches"),
        (&["Cargo.toml"], "# Why\nset -e\ncargo fmt \\\n--check", "cargo fmt  --check"),
        (&["Cargo.toml"], "RUSTDOCFLAGS='-D warnings' cargo doc", "export RUSTDOCFLAGS='-D warnings' && cargo doc"),
        (&[PACKAGE], "npm ci && npm run all\nnpm run style", "npm run all"),
        (&[PACKAGE, "web/a"], "cd web && npx tsc", "(cd ./web && npx tsc)"),
        (&[PACKAGE, "ci/lint.sh:shellcheck *.sh"], "sh ci/lint.sh", "sh ci/lint.sh"),
        (&["setup.py", "uv.lock", "test_a.py"], "uv run --group typing mypy a/*.py", "uv run --no-sync mypy a/*.py"),
        (&["setup.py", "test_a.py"], "flake8 src", ". .venv/bin/activate && flake8 src"),
    ] {
        let ci = running(script);
        assert_eq!(outcome(&[project, &[&ci]].concat()), (vec![taken.to_owned()], vec![]), "{script}");
    }
}

#[test]
fn chores_deployments_and_what_the_tests_cover_are_neither_taken_nor_listed() {
    for (project, script) in [
        (&["Cargo.toml"][..], "rustup update; cargo build --verbose; cargo test -p core --lib; cargo --version"),
        (&["Cargo.toml"], "cargo publish"),
        (&["Cargo.toml"], "if [[ $a == 1 || $b == 2 ]]; then exit; fi"),
        (&[PACKAGE, "pnpm-lock.yaml"], "pnpm ci; timeout 10m pnpm jest"),
        (&["Cargo.toml"], "go mod download; coverage xml"),
        (&["Cargo.toml", "Makefile:test:\n\t@cargo test"], "make test"),
        (&[PACKAGE], "npm install\nnpm test\nnpm run cover\nnpx jest --coverage"),
        (&[PACKAGE], "if [ -f a ]; then echo \"a; b\" >> $GITHUB_ENV; fi"),
        (&["setup.py", "test_a.py"], "python -m pip install .\ncoverage run -m pytest -v tests/"),
        (&["CMakeLists.txt:project(a)\nenable_testing()"], "cmake -B build\ncmake --build build\ncd build; ctest -V"),
    ] {
        let ci = running(script);
        assert_eq!(outcome(&[project, &[&ci]].concat()), (vec![], vec![]), "{script}");
    }
}

#[test]
fn what_cannot_be_taken_is_listed() {
    for (job, line) in [
        ("{steps: [run: npm run check:site]}", "npm run check:site"),
        ("{steps: [run: npm run format]}", "npm run format"),
        ("{steps: [run: npm run bench]}", "npm run bench"),
        ("{steps: [run: npm run loop]}", "npm run loop"),
        ("{steps: [run: npm audit]}", "npm audit"),
        (r#"{steps: [{shell: python, run: "import a\na.check()"}]}"#, "the script `import a`"),
        ("{steps: [run: git diff --exit-code]}", "git diff --exit-code"),
        ("{steps: [run: ./gradlew build]}", "./gradlew build"),
        ("{steps: [run: npm run style || true]}", "npm run style"),
        ("{steps: [run: 'for a in b; do npm run style; done']}", "npm run style"),
        ("{steps: [run: 'npx eslint ${{ a || b }}']}", "npx eslint ${{ a || b }}"),
        ("{steps: [{run: npx tsc, working-directory: ../other}]}", "npx tsc (in ../other)"),
        ("{env: {A: '${{ secrets.A }}'}, steps: [run: npm run style]}", "npm run style (needs a secret)"),
        ("{runs-on: windows-latest, steps: [run: npm test]}", "npm test (not on Linux)"),
        ("{steps: [uses: actions/checkout@v4, uses: crate-ci/typos@v1]}", "crate-ci/typos"),
        ("{uses: org/ci/.github/workflows/node.yml@v1}", "org/ci/.github/workflows/node.yml"),
        ("{steps: [", "the whole file, which cannot be parsed"),
    ] {
        assert_eq!(outcome(&[PACKAGE, &workflow(job)]), (vec![], vec![format!("ci.yml: {line}")]), "{job}");
    }
}

#[test]
fn jobs_that_deploy_or_cannot_stop_a_change_are_passed_over() {
    let steps = "steps: [run: npm run style]";
    for file in [
        workflow(&format!("{{environment: production, {steps}}}")),
        workflow(&format!("{{name: Publish, {steps}}}")),
        workflow(&format!("{{continue-on-error: true, {steps}}}")),
        format!(".github/workflows/ci.yml:on: {{push: {{tags: [v*]}}, schedule: []}}\njobs: {{a: {{{steps}}}}}"),
        ".github/workflows/ci.yml:# Nothing yet".to_owned(),
        ".gitlab-ci.yml:a: {stage: deploy, script: npm run style}\nb: {when: manual, script: npm run style}".to_owned(),
    ] {
        assert_eq!(outcome(&[PACKAGE, &file]), (vec![], vec![]), "{file}");
    }
}

#[test]
fn literal_variables_and_the_working_directory_are_kept() {
    let job = "{env: {A: 1, FORCE_COLOR: 1, API_KEY: k, B: '${{ matrix.b }}'}, defaults: {run: {working-directory: web}}, \
               steps: [{run: npx tsc, env: {A: a b}}]}";
    let check = detected(&[PACKAGE, "web/a", &workflow(job)]).commands.checks.remove(1);
    assert_eq!(check.name, "web/types");
    assert_eq!(check.run, "(cd ./web && export A='a b' && npx tsc)");
}

#[test]
fn gitlab_is_read_through_anchors_extends_references_and_includes() {
    let pipeline = "\
.gitlab-ci.yml:
include: [local: /ci/base.yml, template: Security/SAST.gitlab-ci.yml]
.shared: &shared {script: [npx tsc]}
types: {<<: *shared}
lint: {extends: .lint}
format:
  script:
    - !reference [.format, script]
circle: {extends: circle}
";
    let base =
        "ci/base.yml:include: ci/base.yml\n.lint: {script: npm run style}\n.format: {script: [npx prettier -c .]}";
    let (taken, left) = outcome(&[PACKAGE, pipeline, base]);
    assert_eq!(taken, ["npx prettier -c .", "npx tsc", "npm run style"]);
    assert_eq!(left, [".gitlab-ci.yml: the included Security/SAST.gitlab-ci.yml"]);
}

#[test]
fn only_so_many_are_taken_and_the_rest_are_listed() {
    let script: String = (0..10).map(|feature| format!("cargo test --features f{feature}\n")).collect();
    let (taken, left) = outcome(&["Cargo.toml", &running(&(script + "cargo clippy"))]);
    assert_eq!((taken.len(), left.len()), (8, 3));
    assert_eq!(taken[0], "cargo clippy");
}

#[test]
fn a_projects_own_checks_cover_what_their_scripts_run() {
    let ci = running("cargo test\ncargo clippy\ncargo deny check");
    let files = [".ci/run:#!/bin/sh\ncargo clippy --quiet\ncargo test --workspace", &ci];
    assert_eq!(uncovered(&Listed(&files), &[".ci/run"]).unwrap(), ["ci.yml: cargo deny check"]);
}
