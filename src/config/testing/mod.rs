//! Which files, or which parts of them, are tests and the settings of their runner.

mod doctests;
mod parts;
mod sections;

use std::path::Path;

pub use parts::TestPart;

use crate::model::{Globs, Policy, speaks_of_tests};

const TEST_DIRS: [&str; 11] = [
    "test",
    "tests",
    "spec",
    "e2e",
    "testdata",
    "__tests__",
    "__snapshots__",
    "__mocks__",
    "__fixtures__",
    "fixtures",
    "cypress",
];

const RUNNER_FILES: [&str; 9] = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    "nextest.toml",
    ".rspec",
    ".taprc",
];
/// Each may have any extension.
const RUNNER_STEMS: [&str; 12] = [
    "vite.config",
    "jest.config",
    "jest.setup",
    "vitest.config",
    "vitest.setup",
    "vitest.workspace",
    "playwright.config",
    "cypress.config",
    "ava.config",
    "karma.conf",
    ".mocharc",
    "phpunit.xml",
];

#[derive(Clone, Default)]
pub struct TestFiles {
    named: Globs,
    excepted: Globs,
    /// The words of the project's check commands.
    words: Vec<String>,
}

impl TestFiles {
    /// A pattern that starts with `!` is for what only looks like a test.
    pub fn new(patterns: &[String], policy: &Policy) -> Result<Self, globset::Error> {
        let (excepted, named): (Vec<_>, Vec<_>) = patterns.iter().cloned().partition(|it| it.starts_with('!'));
        let words = policy
            .own_checks()
            .flat_map(|check| check.run.split(|c: char| c.is_whitespace() || "'\";&|()".contains(c)));
        Ok(Self {
            named: named.try_into()?,
            excepted: excepted.iter().map(|it| it[1..].to_owned()).collect::<Vec<_>>().try_into()?,
            words: words.map(|word| word.trim_start_matches("./").to_owned()).collect(),
        })
    }

    /// Whether the project says that it only looks like a test.
    pub fn is_excepted(&self, path: &str) -> bool {
        self.excepted.covers(path)
    }

    /// Whether it is code that tests could hold to something.
    pub fn is_source(&self, path: &str) -> bool {
        const CODE: &str =
            "py js jsx mjs cjs ts tsx mts cts go rs c cc cpp cxx h hpp java kt scala cs fs rb php ex swift";
        const ASIDE: [&str; 5] = ["example", "examples", "benches", "benchmarks", "vendor"];
        let is_code = path.rsplit_once('.').is_some_and(|(_, extension)| CODE.split(' ').any(|it| it == extension));
        let is_aside =
            is_documentation(path) || path.ends_with(".d.ts") || path.split('/').any(|it| ASIDE.contains(&it));
        is_code && !is_aside && self.part_of(path).is_none_or(|part| !part.is_whole_file())
    }

    pub fn part_of(&self, path: &str) -> Option<TestPart> {
        let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_in = |names: &[&str]| dir.split('/').any(|dir| names.contains(&dir));
        let is_cargo_config = Path::new(dir).ends_with(".cargo") && stem == "config";
        // A check may just as well run the product itself, so the name has to tell.
        let is_telling =
            |word: &str| matches!(word, "test" | "tests" | "runtests" | "check" | "checks" | "verify" | "ci");
        let is_script = matches!(dir, "" | "scripts" | "script" | "bin" | "ci") && matches!(extension, "" | "sh");
        let is_check_script =
            (is_script || self.words.iter().any(|word| word == path)) && stem.split(['-', '_']).any(is_telling);
        Some(match name {
            _ if self.excepted.covers(path) => return None,
            _ if RUNNER_FILES.contains(&name) || [name, stem].iter().any(|it| RUNNER_STEMS.contains(it)) => {
                TestPart::Runner
            }
            // Though new, these act on the tests that there are.
            "main_test.go" => TestPart::Runner,
            _ if is_in(&["__mocks__"]) || name == "__init__.py" && is_in(&TEST_DIRS) => TestPart::Runner,
            _ if self.named.covers(path) => TestPart::Tests,
            _ if matches!(extension, "md" | "rst") && !dir.contains('/') && stem.to_lowercase() == "readme" => {
                return None;
            }
            _ if is_in(&TEST_DIRS) || is_named_as_test(stem, extension) => TestPart::Tests,
            _ if is_check_script => TestPart::Runner,
            _ if is_cargo_config => TestPart::CargoConfig,
            "package.json" => TestPart::PackageJson,
            "pyproject.toml" => TestPart::Pyproject,
            "setup.cfg" => TestPart::SetupCfg,
            "Cargo.toml" => TestPart::CargoToml,
            "Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile" | ".justfile" => TestPart::Recipes,
            _ if extension == "rs" => TestPart::RustModules,
            _ if extension == "py" && !is_documentation(path) => TestPart::PythonDoctests,
            _ => return None,
        })
    }
}

/// Prose, which no test could depend on.
pub fn is_documentation(path: &str) -> bool {
    [".md", ".rst", ".adoc"].iter().any(|ending| path.ends_with(ending)) || path.starts_with("docs/")
}

fn is_named_as_test(stem: &str, extension: &str) -> bool {
    let ends = |endings: &[&str]| endings.iter().any(|ending| stem.ends_with(ending));
    match extension {
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" | "py" | "sh" | "c" | "cc" | "cpp" => {
            matches!(stem, "test" | "tests")
                || stem.starts_with("test_")
                || ends(&[".test", ".spec", "_test", "-test", ".cy"])
        }
        "go" | "rb" | "exs" | "dart" => ends(&["_test", "_spec"]),
        "rs" => stem == "tests" || ends(&["_tests"]),
        "java" | "kt" | "cs" | "php" | "swift" | "scala" => ends(&["Test", "Tests"]),
        "bats" | "snap" => true,
        _ => false,
    }
}

#[test]
fn files_are_told_apart_by_each_ecosystems_custom_and_by_the_projects_word() {
    use TestPart::*;
    let check = crate::model::Check::new("a".into(), "./scripts/check.sh && python3 app.py".into());
    let policy = Policy { checks: Some(vec![check]), ..Policy::default() };
    let files = TestFiles::new(&["golden/**".into(), "!src/test/helpers.py".into()], &policy).unwrap();
    for (part, paths) in [
        (Some(Tests), "tests/a.rs a/b_test.go src/a.test.tsx test_a.py src/a/tests.rs golden/a a/FooTest.java test.js"),
        (
            Some(Runner),
            "conftest.py tests/conftest.py jest.config.ts .mocharc.yml scripts/check.sh run-tests.sh phpunit.xml.dist",
        ),
        (Some(RustModules), "src/latest.rs"),
        (Some(Tests), "fixtures/sale.txt"),
        (Some(PythonDoctests), "app.py src/contest.py"),
        (None, "app.js src/test/helpers.py src/check.sh docs/testing.md tests/README.md"),
    ] {
        for path in paths.split(' ') {
            assert_eq!(files.part_of(path), part, "{path}");
        }
    }
}
