//! The usual commands of a project, told from its files. Pure.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde_json::Value;

use crate::Result;
use crate::model::{Commands, NamedCommand};

/// What decides a project's dependencies, whether or not it is there.
pub const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "rust-toolchain",
    "rust-toolchain.toml",
    ".cargo",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    ".npmrc",
    ".nvmrc",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    ".yarnrc",
    ".yarnrc.yml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "uv.lock",
    "uv.toml",
    "poetry.lock",
    ".python-version",
    "go.mod",
    "go.sum",
    "go.work",
    "Gemfile",
    "Gemfile.lock",
    ".tool-versions",
    "mise.toml",
];

/// Where package managers put what they fetch or build, inside a checkout.
pub const OUTPUT_DIRS: [&str; 3] = ["node_modules", ".venv", "target"];

/// A directory whose files count as those of the folder around it.
pub const REQUIREMENTS: &str = "requirements";

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];

/// What Python projects call the dependencies of their tests, the most exact first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// One directory of a commit.
#[derive(Default)]
pub struct Folder {
    /// From the repository's root.
    pub path: String,
    pub files: BTreeSet<String>,
    pub dirs: BTreeSet<String>,
    /// Of the files that [`Self::is_worth_reading`].
    pub texts: BTreeMap<String, String>,
}

impl Folder {
    pub fn is_worth_reading(file: &str) -> bool {
        ["package.json", "pyproject.toml"].iter().chain(&MAKEFILES).chain(&JUSTFILES).any(|name| *name == file)
    }

    /// Whether a directory of this name could hold the project itself.
    pub fn could_be_a_project(dir: &str) -> bool {
        const ASIDES: [&str; 9] =
            ["vendor", "third_party", "example", "examples", "fixtures", "testdata", "test", "tests", "docs"];
        !dir.starts_with('.') && !ASIDES.contains(&dir) && !OUTPUT_DIRS.contains(&dir)
    }

    /// Whether a project has yet to be started here.
    pub fn is_blank(&self) -> bool {
        let is_paperwork =
            |name: &String| name.starts_with(['.']) || name.starts_with("LICEN") || name.ends_with(".md");
        self.files.iter().chain(&self.dirs).all(is_paperwork)
    }

    fn has(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    fn text(&self, file: &str) -> &str {
        self.texts.get(file).map_or("", String::as_str)
    }

    /// Empty unless one of them has a check.
    fn tools(&self) -> Vec<Tool> {
        let mut tools: Vec<_> = [cargo, node, python, go].iter().filter_map(|find| find(self)).collect();
        let has_check = |tools: &[Tool]| tools.iter().any(|tool| tool.check.is_some());
        if !has_check(&tools) {
            tools.extend(task_runner(self, "make", MAKEFILES).or(task_runner(self, "just", JUSTFILES)));
        }
        if has_check(&tools) { tools } else { Vec::new() }
    }

    pub fn has_checks(&self) -> bool {
        !self.tools().is_empty()
    }
}

#[derive(Default)]
struct Tool {
    name: &'static str,
    install: Option<String>,
    setup: Option<String>,
    check: Option<String>,
}

/// The commands of all `folders` together, each run from the root. Nothing if there is no check among them.
pub fn detect(folders: &[Folder]) -> Option<Commands> {
    let tools: Vec<_> =
        folders.iter().flat_map(|folder| folder.tools().into_iter().map(move |it| (folder, it))).collect();
    let within = |folder: &Folder, command: &str| match folder.path.as_str() {
        "" => command.to_owned(),
        path => format!("(cd {} && {command})", shlex::try_quote(&format!("./{path}")).unwrap_or_default()),
    };
    let all = |step: fn(&Tool) -> &Option<String>| {
        let commands = tools.iter().filter_map(|(folder, tool)| Some(within(folder, step(tool).as_ref()?)));
        commands.reduce(|earlier, next| format!("{earlier} && {next}"))
    };
    let check = |(folder, tool): &(&Folder, Tool)| {
        let name = format!("{}/{}", folder.path, tool.name).trim_start_matches('/').to_owned();
        Some(NamedCommand { name, run: within(folder, tool.check.as_ref()?) })
    };
    let mut checks: Vec<_> = tools.iter().filter_map(check).collect();
    if let [only] = &mut checks[..] {
        only.name = "tests".to_owned();
    }
    (!checks.is_empty()).then(|| Commands { install: all(|it| &it.install), setup: all(|it| &it.setup), checks })
}

/// A commented project file with `commands`, or with none.
pub fn first_file(commands: Option<&Commands>) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    templates.add_filter("toml", |text: &str| toml::Value::from(text).to_string());
    Ok(templates.render_str(include_str!("first.toml.j2"), Serde(commands.cloned().unwrap_or_default()))?)
}

fn cargo(folder: &Folder) -> Option<Tool> {
    let locked = if folder.has("Cargo.lock") { " --locked" } else { "" };
    folder.has("Cargo.toml").then(|| Tool {
        name: "cargo",
        install: Some(format!("cargo fetch{locked}")),
        setup: None,
        check: Some("cargo test --workspace".to_owned()),
    })
}

fn go(folder: &Folder) -> Option<Tool> {
    folder.has("go.mod").then(|| Tool {
        name: "go",
        install: Some("go mod download".to_owned()),
        setup: None,
        check: Some("go test ./...".to_owned()),
    })
}

fn node(folder: &Folder) -> Option<Tool> {
    let package: Value = serde_json::from_str(folder.text("package.json")).ok()?;
    let is_named = |manager| package["packageManager"].as_str().is_some_and(|it| it.starts_with(manager));
    let (name, install) = if folder.has("pnpm-lock.yaml") {
        ("pnpm", "install --frozen-lockfile")
    } else if folder.has("yarn.lock") && (folder.has(".yarnrc.yml") || is_named("yarn") && !is_named("yarn@1.")) {
        ("yarn", "install --immutable")
    } else if folder.has("yarn.lock") {
        ("yarn", "install --frozen-lockfile")
    } else if folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json") {
        ("npm", "ci --no-audit --no-fund")
    } else if is_named("pnpm") {
        ("pnpm", "install --no-lockfile")
    } else {
        ("npm", "install --no-package-lock --no-audit --no-fund")
    };
    let script = |name: &str| package["scripts"][name].as_str().map(str::trim);
    // `npm init` writes a test script that tests nothing, and people make it pass.
    let does_something = |script: &str| {
        let mut programs = script.split(['&', ';', '|']).filter_map(|command| command.split_whitespace().next());
        programs.any(|program| !matches!(program, "echo" | "exit" | "true" | ":"))
    };
    // An audit needs the network, and says nothing of a change.
    let test = match (name, script("posttest").is_some_and(|it| it.contains("aud")), script("pretest")) {
        ("npm", true, Some(_)) => "npm run pretest && CI=true npm test --ignore-scripts".to_owned(),
        ("npm", true, None) => "CI=true npm test --ignore-scripts".to_owned(),
        // Without the variable, some runners wait for edits.
        _ => format!("CI=true {name} test"),
    };
    Some(Tool {
        name,
        install: Some(format!("{name} {install}")),
        setup: script("build").map(|_| format!("{name} run build")),
        check: script("test").filter(|it| does_something(it)).map(|_| test),
    })
}

fn python(folder: &Folder) -> Option<Tool> {
    let pyproject: Value = toml::from_str(folder.text("pyproject.toml")).unwrap_or_default();
    let listed = |purpose: &&str| {
        let names =
            [format!("requirements-{purpose}"), format!("requirements_{purpose}"), format!("{purpose}-requirements")];
        let names = names.into_iter().chain([format!("{REQUIREMENTS}/{purpose}")]);
        names.map(|name| name + ".txt").find(|file| folder.has(file))
    };
    let basic = Some("requirements.txt".to_owned()).filter(|file| folder.has(file)).or_else(|| listed(&"base"));
    let requirements = basic.into_iter().chain(TEST_GROUPS.iter().find_map(listed));
    let requirements: String = requirements.map(|file| format!(" -r {file}")).collect();
    let is_package = folder.has("setup.py") || ["project", "build-system"].iter().any(|key| pyproject[key].is_object());
    let is_test = |file: &String| file.ends_with("_test.py") || (file.starts_with("test") && file.ends_with(".py"));
    let has_test_files = folder.files.iter().any(is_test);
    if !is_package && requirements.is_empty() && !has_test_files {
        return None;
    }
    let has_tests = has_test_files
        || ["test", "tests"].iter().any(|dir| folder.dirs.contains(*dir))
        || ["conftest.py", "pytest.ini"].iter().any(|file| folder.has(file))
        || pyproject["tool"]["pytest"].is_object();
    let for_tests = |table: &Value| TEST_GROUPS.into_iter().find(|name| table[name].is_array());
    let (extra, group) =
        (for_tests(&pyproject["project"]["optional-dependencies"]), for_tests(&pyproject["dependency-groups"]));
    let group = group.map(|name| format!(" --group {name}")).unwrap_or_default();

    // Either way the project is installed as editable, so that the tests import the checkout.
    let (name, install, check) = if folder.has("uv.lock") {
        let extra = extra.map(|name| format!(" --extra {name}")).unwrap_or_default();
        ("uv", format!("uv sync --frozen{extra}{group} && uv pip install pytest"), "uv run --no-sync python -m pytest")
    } else {
        let package = match extra.filter(|_| is_package) {
            Some(extra) => format!(" -e '.[{extra}]'"),
            None => if is_package { " -e ." } else { "" }.to_owned(),
        };
        let upgrade = if group.is_empty() { "" } else { " && .venv/bin/pip install 'pip>=25.1'" };
        let install =
            format!("python3 -m venv .venv{upgrade} && .venv/bin/pip install pytest{requirements}{group}{package}");
        ("pip", install, ". .venv/bin/activate && python -m pytest")
    };
    // A Rust or Go project has a `tests` directory too, and may be packaged for Python.
    let is_anothers = !has_test_files
        && !folder.text("pyproject.toml").contains("pytest")
        && ["Cargo.toml", "go.mod", "package.json"].iter().any(|file| folder.has(file));
    let check = has_tests.then(|| check.to_owned());
    (!is_anothers).then_some(Tool { name, install: Some(install), setup: None, check })
}

fn task_runner(folder: &Folder, name: &'static str, files: [&str; 3]) -> Option<Tool> {
    let rules = folder.text(files.into_iter().find(|file| folder.has(file))?);
    let defines = |goal: &&str| {
        let heads =
            rules.lines().filter(|line| !line.starts_with([' ', '\t', '#'])).filter_map(|it| it.split_once(':'));
        let mut heads = heads.filter(|(head, rest)| !head.contains('=') && !rest.starts_with(['=', ':']));
        heads.any(|(head, _)| head.split_whitespace().any(|word| word.trim_start_matches('@') == *goal))
    };
    let goal = ["test", "check"].into_iter().find(defines)?;
    // Make would call a goal up to date, and run nothing, if a directory has its name.
    let is_phony =
        rules.lines().any(|line| line.starts_with(".PHONY") && line.split([' ', '\t', ':']).any(|it| it == goal));
    let force =
        if name == "make" && !is_phony && (folder.dirs.contains(goal) || folder.has(goal)) { " -B" } else { "" };
    Some(Tool { name, check: Some(format!("{name}{force} {goal}")), ..Tool::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that ends in a slash is a directory's.
    fn folder(path: &str, entries: &[(&str, &str)]) -> Folder {
        let mut folder = Folder { path: path.to_owned(), ..Folder::default() };
        for (name, text) in entries {
            match name.strip_suffix('/') {
                Some(dir) => folder.dirs.insert(dir.to_owned()),
                None => folder.files.insert(name.to_string()),
            };
            folder.texts.insert(name.to_string(), text.to_string());
        }
        folder
    }

    const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "jest"}}"#);

    #[test]
    fn each_ecosystem_gets_its_usual_commands() {
        let pyproject = "[project.optional-dependencies]\ntest = []\n[dependency-groups]\ndev = []\ntests = []";
        for (entries, expected) in [
            (&[("Cargo.toml", "")][..], "install `cargo fetch`; check tests `cargo test --workspace`"),
            (&[("Cargo.toml", ""), ("Cargo.lock", ""), ("Makefile", "test:")], "--locked`; check tests `cargo test"),
            (&[("go.mod", "")], "install `go mod download`; check tests `go test ./...`"),
            (&[PACKAGE], "`npm install --no-package-lock --no-audit --no-fund`; check tests `CI=true npm test`"),
            (&[PACKAGE, ("package-lock.json", "")], "`npm ci "),
            (&[PACKAGE, ("pnpm-lock.yaml", "")], "`pnpm install --frozen-lockfile`; check tests `CI=true pnpm test`"),
            (&[PACKAGE, ("yarn.lock", "")], "`yarn install --frozen-lockfile`"),
            (&[PACKAGE, ("yarn.lock", ""), (".yarnrc.yml", "")], "`yarn install --immutable`"),
            (&[("package.json", r#"{"scripts": {"build": "tsc", "test": "echo go; ava"}}"#)], "setup `npm run build`"),
            (&[("pyproject.toml", pyproject), ("uv.lock", ""), ("tests/", "")], "--frozen --extra test --group tests"),
            (&[("pyproject.toml", pyproject), ("tests/", "")], "pip install pytest --group tests -e '.[test]'`"),
            (&[("requirements-dev.txt", ""), ("requirements-docs.txt", ""), ("test_a.py", "")], "-dev.txt`; check"),
            (&[("requirements.txt", ""), ("Makefile", "all check: x")], "requirements.txt`; check tests `make check`"),
            (
                &[("setup.py", ""), ("requirements/dev.txt", ""), ("requirements/tests.txt", ""), ("tests/", "")],
                "s.txt -e .`",
            ),
            (
                &[("package.json", r#"{"scripts": {"test": "tape", "posttest": "npm audit"}}"#)],
                "test --ignore-scripts`",
            ),
            (&[("Makefile", "test:\n\t./run"), ("test/", "")], "check tests `make -B test`"),
            (&[("Makefile", ".PHONY: test\ntest:\n\t./run"), ("test/", "")], "check tests `make test`"),
            (&[("justfile", "@test *args:\n  ./run")], "check tests `just test`"),
            (&[("Cargo.toml", ""), PACKAGE], "check cargo `cargo test --workspace`; check npm `CI=true npm test`"),
            (&[("Cargo.toml", ""), ("pyproject.toml", "[project]"), ("tests/", "")], "fetch`; check tests `cargo"),
        ] {
            let found = detect(&[folder("", entries)]).unwrap().to_string();
            assert!(found.contains(expected), "{entries:?} gave {found}");
        }
    }

    #[test]
    fn what_tests_nothing_is_no_check() {
        for entry in [
            ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#),
            ("package.json", r#"{"scripts": {"test": "exit 0", "build": "tsc"}}"#),
            ("package.json", "{"),
            ("pyproject.toml", "[project]"),
            ("Makefile", "test := 1\nnote = a test: b\n# test:\nall:\n\techo test: no"),
            ("tests/", ""),
        ] {
            assert_eq!(detect(&[folder("", &[entry])]), None, "{entry:?}");
        }
    }

    #[test]
    fn projects_in_subdirectories_are_run_from_there() {
        let found = detect(&[folder("my api", &[("go.mod", "")]), folder("web", &[PACKAGE])]).unwrap();
        assert!(found.install.unwrap().starts_with("(cd './my api' && go mod download) && (cd ./web && npm install"));
        assert_eq!(
            found.checks[1],
            NamedCommand { name: "web/npm".into(), run: "(cd ./web && CI=true npm test)".into() }
        );
    }
}
