use super::{Listed, checks, detected};
use crate::config::detect::{detect, first_file, patterns};

const PACKAGE: &str = r#"package.json:{"scripts": {"test": "jest"}}"#;
const PYPROJECT: &str =
    "pyproject.toml:[project.optional-dependencies]\ntest = []\n[dependency-groups]\ndev = []\ntests = []";
const PYTEST: &str = ". .venv/bin/activate && python -m pytest";

#[test]
fn each_ecosystem_is_installed_in_its_usual_way() {
    for (files, install) in [
        (&["Cargo.toml"][..], "cargo fetch"),
        (&["Cargo.toml", "Cargo.lock"], "cargo fetch --locked"),
        (&["Cargo.toml", "pyproject.toml:[project]", "tests/it.rs"], "cargo fetch"),
        (&["go.mod"], "go mod download"),
        (&["go.mod", r#"package.json:{"name": "only"}"#], "go mod download"),
        (&[PACKAGE], "npm install --no-package-lock --no-audit --no-fund"),
        (&[PACKAGE, "package-lock.json"], "npm ci --no-audit --no-fund"),
        (&[PACKAGE, "pnpm-lock.yaml"], "pnpm install --frozen-lockfile"),
        (&[PACKAGE, "yarn.lock"], "yarn install --frozen-lockfile"),
        (&[PACKAGE, "yarn.lock", ".yarnrc.yml"], "yarn install --immutable"),
        (
            &["pnpm-workspace.yaml", "pnpm-lock.yaml", &format!("a/{PACKAGE}"), &format!("b/{PACKAGE}")],
            "pnpm install --frozen-lockfile",
        ),
        (
            &[PYPROJECT, "uv.lock", "test_a.py"],
            "uv sync --locked --extra test --group tests && uv pip install --python .venv pytest",
        ),
        (&[PACKAGE, "bun.lock"], "bun install --frozen-lockfile"),
        (
            &["deno.json", "deno.lock", "a_test.ts"],
            "deno install --frozen && deno test --frozen --no-run --no-check --permit-no-files",
        ),
        (
            &["pyproject.toml:[tool.uv.workspace]", "uv.lock", "a/pyproject.toml:[project]", "a/tests/test_a.py"],
            "uv sync --locked --all-packages && uv pip install --python .venv pytest",
        ),
        (
            &["pyproject.toml:[tool.poetry.group.test]\noptional = true", "poetry.lock:name = \"pytest\"", "test_a.py"],
            "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction --with test",
        ),
        (
            &[PYPROJECT, "pdm.lock:name = \"pytest\"", "test_a.py"],
            "env -u VIRTUAL_ENV -u CONDA_PREFIX pdm install --check --group test",
        ),
        (
            &["Pipfile", r#"Pipfile.lock:{"develop": {"pytest": {}}}"#, "test_a.py"],
            "env -u VIRTUAL_ENV -u CONDA_PREFIX PIPENV_VENV_IN_PROJECT=1 pipenv install --dev --deploy",
        ),
        (&["pom.xml", "mvnw", "build.gradle"], "./mvnw -B test -Dmaven.test.failure.ignore=true"),
        (
            &["Gemfile", "Gemfile.lock", "spec/a_spec.rb"],
            r#"export BUNDLE_PATH="$HOME/.bundle/gems" && BUNDLE_FROZEN=true bundle install"#,
        ),
        (&["composer.json", "phpunit.xml.dist"], "composer install --no-interaction"),
        (&["A.sln", "test/A/A.csproj:xunit", "test/A/packages.lock.json"], "dotnet restore A.sln --locked-mode"),
        (&["$(reboot).sln", "test/A/A.csproj:xunit"], "dotnet restore"),
        (&["my api/go.mod", "web/Cargo.toml"], "(cd './my api' && go mod download) && (cd ./web && cargo fetch)"),
    ] {
        assert_eq!(detected(files).commands.install.as_deref(), Some(install), "{files:?}");
    }
    for (files, ending) in [
        (&[PYPROJECT, "test_a.py"][..], "install pytest --group tests -e '.[test]'"),
        (&["requirements-dev.txt", "requirements-docs.txt", "test_a.py"], "install pytest -r requirements-dev.txt"),
        (
            &["setup.py", "requirements/dev.txt", "requirements/tests.txt", "a_test.py"],
            "pytest -r requirements/tests.txt -e .",
        ),
        (
            &["setup.py", "tox.ini:[testenv]\ndeps = mock", "test_a.py"],
            "devenv -e py .venv && .venv/bin/python -m ensurepip && .venv/bin/python -m pip install pytest",
        ),
        (&["setup.py", "tox.ini:[testenv]\n[testenv:docs]\ndeps = sphinx", "test_a.py"], "pip install pytest -e ."),
        (
            &["setup.py", "hatch.toml:[envs.test]\ndependencies = ['pytest']", "test_a.py"],
            "hatch env create test && .venv/bin/python -m ensurepip && .venv/bin/python -m pip install pytest",
        ),
        (
            &["setup.py", "hatch.toml:[envs.hatch-test]\nextra-dependencies = ['mock>1']", "test_a.py"],
            "pytest mock -e .",
        ),
        (&["mix.exs", "mix.lock"], "mix deps.get --check-locked"),
        (&["build.gradle.kts", "gradlew"], "-I .gradle/fetch.gradle fetchAll"),
        (&["requirements.txt", "Makefile:check:"], "install pytest -r requirements.txt"),
    ] {
        assert!(detected(files).commands.install.unwrap().ends_with(ending), "{files:?}");
    }
}

#[test]
fn every_suite_of_tests_becomes_a_check_and_none_twice() {
    let scripts = |scripts: &str| format!(r#"package.json:{{"scripts": {{{scripts}}}}}"#);
    for (files, expected) in [
        (
            &["Cargo.toml", "Makefile:test:", "sub/Cargo.toml", "sub/Makefile:test:"][..],
            &["cargo test --workspace"][..],
        ),
        (&[PACKAGE, "backend/go.mod", "examples/Cargo.toml"], &["CI=true npm test", "(cd ./backend && go test ./...)"]),
        (&[PACKAGE, "requirements.txt", "tests/test_app.py"], &["CI=true npm test", PYTEST]),
        (&[&scripts(r#""build": "tsc", "test": "echo go; ava""#)], &["CI=true npm test"]),
        (&[&scripts(r#""test": "tape", "posttest": "npm audit""#)], &["CI=true npm test --ignore-scripts"]),
        (&[&scripts(r#""test": "tape", "posttest": "node audio.js && npm audit""#)], &["CI=true npm test"]),
        (
            &[
                r#"package.json:{"workspaces": [], "scripts": {"build": "x"}}"#,
                "yarn.lock",
                r#"libs/b/package.json:{"main": "dist/index.js"}"#,
                &format!("apps/a/{PACKAGE}"),
            ],
            &["yarn run build && (cd ./apps/a && CI=true yarn test)"],
        ),
        (&["app.py", "tests/test_app.py:class A(TestCase)"], &["python3 -m unittest discover -s ./tests"]),
        (&["test_a.py:class A(TestCase)", "tests/test_b.py:class B(TestCase)"], &[PYTEST]),
        (&["app.py", "tests/unit/test_app.py"], &[PYTEST]),
        (&["setup.py", "pkg/__init__.py", "pkg/testing.py", "pkg/tests/test_a.py"], &[PYTEST]),
        (&["api/requirements.txt", "api/tests/test_a.py"], &[&format!("(cd ./api && {PYTEST})")]),
        (&["manage.py", "shop/__init__.py", "shop/tests.py"], &[". .venv/bin/activate && python manage.py test"]),
        (
            &["pyproject.toml:[tool.uv.workspace]", "a/pyproject.toml:[project]", "a/tests/test_a.py"],
            &["(cd ./a && uv run --no-sync python -m pytest)"],
        ),
        (&["package.json:{}", "bun.lock", "a.test.ts"], &["CI=true bun test"]),
        (&[r#"deno.json:{"tasks": {"test": "deno test"}}"#], &["deno task test"]),
        (&["pom.xml", "core/pom.xml"], &["mvn -B --offline test"]),
        (&["settings.gradle", "gradlew", "app/build.gradle"], &["./gradlew --no-daemon --offline test"]),
        (&[r#"composer.json:{"scripts": {"test": "phpunit"}}"#], &["composer test"]),
        (&["mix.exs"], &["mix test"]),
        (
            &["meson.build:project('a')", "tests/meson.build:test('a', a)"],
            &["meson test -C .meson-build --print-errorlogs"],
        ),
        (&["meson.build:project('a')\ntest('a', a)"], &["meson test -C .meson-build --print-errorlogs"]),
        (&["CMakeLists.txt:project(a)", "Makefile:test:"], &["make test"]),
        (&["Makefile:all check: x"], &["make check"]),
        (&["Makefile:test:\n\t./run", "test/a"], &["make -B test"]),
        (&["Makefile:.PHONY: test\ntest:\n\t./run", "test/a"], &["make test"]),
        (&["justfile:@test *args:\n  ./run"], &["just test"]),
    ] {
        assert_eq!(checks(files, false), expected, "{files:?}");
    }
    let names = detected(&["go.mod", &format!("web/{PACKAGE}")]).commands.checks.into_iter().map(|check| check.name);
    assert_eq!(Vec::from_iter(names), ["go", "web/npm", "vet"]);
}

#[test]
fn what_tests_nothing_is_no_check() {
    for file in [
        r#"package.json:{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#,
        r#"package.json:{"scripts": {"test": "echo 'none yet; skipping'"}}"#,
        r#"package.json:{"scripts": {"test": "exit 0", "build": "tsc"}}"#,
        "package.json:{",
        "pyproject.toml:[project]",
        "Makefile:test := 1\nnote = a test: b\n# test:\nall:\n\techo test: no",
        "tests/notes.txt",
    ] {
        assert_eq!(detect(&Listed(&[file])), Ok(None), "{file}");
    }
}

#[test]
fn node_builds_first_only_where_the_tests_need_it() {
    let package =
        |more: &str| format!(r#"package.json:{{"name": "p", "scripts": {{"build": "tsc", "test": "ava"}}{more}}}"#);
    let plain = package("");
    let built = package(r#", "main": "./dist/index.js""#);
    let ci = |jobs: &str| format!(".github/workflows/ci.yml:on: push\njobs: {{{jobs}}}");
    let builds_first = "a: {steps: [run: npm run build, run: npm test]}";
    for (files, builds) in [
        (&[&*plain, "test/a.js:require('../src/a')"][..], false),
        (&[&plain, "test/a.js:require('../dist/a')"], true),
        (&[&plain, "test/a.js:require('../lib/a')", "lib/a.js"], false),
        (&[&built, "test/a.js:require('../src')"], false),
        (&[&built, "test/a.js:require('..')"], true),
        (&[&built, "test/a.js:import p from 'p'"], true),
        (&[&built, "test/a.js:import p from 'p'", "vitest.config.ts:alias"], false),
        (&[r#"package.json:{"scripts": {"build": "tsc", "test": "mocha out/test"}}"#], true),
        (
            &[r#"package.json:{"scripts": {"build": "peggy -o parser.js", "test": "ava"}}"#, "test.js:'./parser.js'"],
            true,
        ),
        (&[&plain, &ci(builds_first)], true),
        (&[&plain, &ci(&format!("{builds_first}, b: {{steps: [run: npm test]}}"))], false),
    ] {
        assert_eq!(checks(files, false)[0].starts_with("npm run build && "), builds, "{files:?}");
    }
}

#[test]
fn cmake_is_preferred_to_a_makefile_and_has_its_tests_switched_on() {
    let lists =
        "CMakeLists.txt:project(a)\noption(A_BUILD_TESTS \"t\" OFF)\noption(A_FUZZ_TESTS \"f\" OFF)\nenable_testing()";
    let found = detected(&[lists, "Makefile:test:", "tests/a.c"]);
    assert!(found.commands.setup.as_ref().unwrap().starts_with("cmake -S . -B .cmake-build -DA_BUILD_TESTS=ON && "));
    assert!(found.commands.checks[0].run.contains("--no-tests=error"));
    assert!(!found.is_guess);
    assert_eq!(found.programs, ["cmake", "ctest"]);
    assert!(detected(&["Makefile:test:"]).is_guess);
}

#[test]
fn tool_settings_and_scripts_give_further_checks() {
    let scripts = |scripts: &str| format!(r#"package.json:{{"scripts": {{{scripts}}}}}"#);
    for (files, expected) in [
        (&["Cargo.toml"][..], &[][..]),
        (&["Cargo.toml", "rustfmt.toml"], &["cargo fmt --all --check"]),
        (&["go.mod"], &["go vet ./..."]),
        (
            &["pyproject.toml:[project]\n[tool.ruff]\n[tool.mypy]", "uv.lock", "src/a.py", "test_a.py"],
            &["uv run --no-sync mypy src", "uv run --no-sync ruff check --no-fix ."],
        ),
        (&[&scripts(r#""test": "ava", "lint": "xo", "typecheck": "tsc""#)], &["npm run typecheck", "npm run lint"]),
        (&[&scripts(r#""test": "npm run lint && ava", "lint": "xo""#)], &[]),
        (&[&scripts(r#""test": "ava", "lint": "eslint --fix .""#)], &[]),
        (
            &[r#"package.json:{"workspaces": [], "scripts": {"lint": "xo"}}"#, &format!("a/{PACKAGE}")],
            &["npm run lint"],
        ),
    ] {
        assert_eq!(checks(files, true), expected, "{files:?}");
    }
}

#[test]
fn a_test_check_knows_its_sources_if_there_are_any() {
    for (files, globs) in [
        (&["Cargo.toml", "src/lib.rs:fn a() {}"][..], &[][..]),
        (&["Cargo.toml", "src/lib.rs:#[test]"], &["**/*.rs"]),
        (&["[api]/go.mod", "[api]/a_test.go"], &["[[]api[]]/**/*_test.go"]),
        (&["pom.xml", "src/test/java/com/example/ATest.java"], &["**/src/test/**/*.{java,kt,scala,groovy}"]),
    ] {
        assert_eq!(detected(files).test_files.remove("tests").unwrap_or_default(), globs, "{files:?}");
    }
}

#[test]
fn the_first_file_says_all_that_was_detected() {
    let commands = detected(&["go.mod", "CMakeLists.txt:project(a)\nenable_testing()"]).commands;
    assert!(commands.setup.is_some() && commands.checks.iter().any(|check| check.optional));
    assert_eq!(toml::from_str(&first_file(Some(&commands)).unwrap()), Ok(commands));
}

#[test]
fn every_regex_in_the_catalog_compiles_and_every_value_exists() {
    fn strings(value: &toml::Value) -> Vec<&str> {
        match value {
            toml::Value::Array(items) => items.iter().flat_map(strings).collect(),
            toml::Value::Table(table) => table.values().flat_map(strings).collect(),
            other => Vec::from_iter(other.as_str()),
        }
    }
    let catalog: toml::Value = toml::from_str(include_str!("../ecosystems.toml")).unwrap();
    let reference = patterns::regex(r"\$\{(\w+)\}|^\$(\w+)(?:~|$)").unwrap();
    for ecosystem in catalog["ecosystem"].as_array().unwrap() {
        for text in strings(ecosystem) {
            for found in reference.captures_iter(text) {
                let name = &text[found.get_group(1).or(found.get_group(2)).unwrap().range()];
                let is_defined = ecosystem.get("values").is_some_and(|values| values.get(name).is_some());
                assert!(is_defined || ["it", "ci", "folder"].contains(&name), "{text}");
            }
            if let Some((_, regex)) = text.split_once('~') {
                assert!(patterns::regex(&regex.replace("${", r"\$\{")).is_some(), "{text}");
            }
        }
    }
}

#[test]
fn packaging_within_a_project_is_no_project_of_its_own() {
    let count = |more: &[&str]| checks(&[&[PACKAGE, "android/build.gradle"], more].concat(), false).len();
    assert_eq!([count(&[]), count(&["android/src/test/ATest.java"])], [1, 2]);
}

#[test]
fn tests_of_built_files_get_a_build_even_if_those_are_committed() {
    let package = r#"package.json:{"scripts": {"test": "jest", "build": "tsc"}}"#;
    for test in ["test/a.js:require('../dist/a')", "test/a.js:join(__dirname, '..', 'dist', 'a.js')"] {
        let checks = checks(&[package, test, "dist/a.js"], false);
        assert!(format!("{checks:?}").contains("npm run build &&"), "{test}: {checks:?}");
    }
}
