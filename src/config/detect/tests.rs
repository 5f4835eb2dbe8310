use std::collections::BTreeSet;

use super::*;

/// Each file is its path, then perhaps a colon and its text.
struct Files<'a>(&'a [&'a str]);

impl Files<'_> {
    fn split(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|file| file.split_once(':').unwrap_or((file, "")))
    }
}

impl Tree for Files<'_> {
    fn entries(&self, dir: &str) -> Result<Vec<(String, bool)>> {
        let within = self.split().filter_map(|(path, _)| std::path::Path::new(path).strip_prefix(dir).ok()?.to_str());
        let entries =
            within.map(|rest| rest.split_once('/').map_or((rest.into(), false), |(dir, _)| (dir.into(), true)));
        Ok(entries.collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn text(&self, file: &str) -> Result<String> {
        Ok(self.split().find(|(path, _)| *path == file).unwrap().1.to_owned())
    }
}

const PACKAGE: &str = r#"package.json:{"scripts": {"test": "jest"}}"#;
const PYPROJECT: &str =
    "pyproject.toml:[project.optional-dependencies]\ntest = []\n[dependency-groups]\ndev = []\ntests = []";
const PYTEST: &str = ". .venv/bin/activate && python -m pytest";

fn detected(files: &[&str]) -> Commands {
    detect(&Files(files)).unwrap().unwrap_or_default()
}

#[test]
fn each_ecosystem_is_installed_in_its_usual_way() {
    for (files, install) in [
        (&["Cargo.toml"][..], "cargo fetch"),
        (&["Cargo.toml", "Cargo.lock"], "cargo fetch --locked"),
        (&["Cargo.toml", "pyproject.toml:[project]", "tests/it.rs"], "cargo fetch"),
        (&["go.mod"], "go mod download"),
        (&[PACKAGE], "npm install --no-package-lock --no-audit --no-fund"),
        (&[PACKAGE, "package-lock.json"], "npm ci --no-audit --no-fund"),
        (&[PACKAGE, "pnpm-lock.yaml"], "pnpm install --frozen-lockfile"),
        (&[PACKAGE, "yarn.lock"], "yarn install --frozen-lockfile"),
        (&[PACKAGE, "yarn.lock", ".yarnrc.yml"], "yarn install --immutable"),
        (
            &["pnpm-workspace.yaml", "pnpm-lock.yaml", &format!("a/{PACKAGE}"), &format!("b/{PACKAGE}")],
            "pnpm install --frozen-lockfile",
        ),
        (&[PYPROJECT, "uv.lock", "test_a.py"], "uv sync --frozen --extra test --group tests && uv pip install pytest"),
        (&["my api/go.mod", "web/Cargo.toml"], "(cd './my api' && go mod download) && (cd ./web && cargo fetch)"),
    ] {
        assert_eq!(detected(files).install.as_deref(), Some(install), "{files:?}");
    }
    for (files, ending) in [
        (&[PYPROJECT, "test_a.py"][..], "install pytest --group tests -e '.[test]'"),
        (&["requirements-dev.txt", "requirements-docs.txt", "test_a.py"], "install pytest -r requirements-dev.txt"),
        (
            &["setup.py", "requirements/dev.txt", "requirements/tests.txt", "a_test.py"],
            "pytest -r requirements/tests.txt -e .",
        ),
        (&["requirements.txt", "Makefile:check:"], "install pytest -r requirements.txt"),
    ] {
        assert!(detected(files).install.unwrap().ends_with(ending), "{files:?}");
    }
}

#[test]
fn every_suite_of_tests_becomes_a_check_and_none_twice() {
    let scripts = |scripts: &str| format!(r#"package.json:{{"scripts": {{{scripts}}}}}"#);
    for (files, checks) in [
        (
            &["Cargo.toml", "Makefile:test:", "sub/Cargo.toml", "sub/Makefile:test:"][..],
            &["cargo test --workspace"][..],
        ),
        (&[PACKAGE, "backend/go.mod", "examples/Cargo.toml"], &["CI=true npm test", "(cd ./backend && go test ./...)"]),
        (&[PACKAGE, "requirements.txt", "tests/test_app.py"], &["CI=true npm test", PYTEST]),
        (&[&scripts(r#""build": "tsc", "test": "echo go; ava""#)], &["npm run build && CI=true npm test"]),
        (&[&scripts(r#""test": "tape", "posttest": "npm audit""#)], &["CI=true npm test --ignore-scripts"]),
        (&[&scripts(r#""test": "tape", "posttest": "node audio.js && npm audit""#)], &["CI=true npm test"]),
        (
            &[
                r#"package.json:{"workspaces": [], "scripts": {"build": "x"}}"#,
                "yarn.lock",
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
        (&["Makefile:all check: x"], &["make check"]),
        (&["Makefile:test:\n\t./run", "test/a"], &["make -B test"]),
        (&["Makefile:.PHONY: test\ntest:\n\t./run", "test/a"], &["make test"]),
        (&["justfile:@test *args:\n  ./run"], &["just test"]),
    ] {
        assert_eq!(Vec::from_iter(detected(files).checks.into_iter().map(|it| it.run)), checks, "{files:?}");
    }
    let names = detected(&["go.mod", &format!("web/{PACKAGE}")]).checks.into_iter().map(|check| check.name);
    assert_eq!(Vec::from_iter(names), ["go", "web/npm"]);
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
        assert_eq!(detect(&Files(&[file])), Ok(None), "{file}");
    }
}
