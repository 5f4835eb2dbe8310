//! Python. uv and pip both install the project as editable, so that its tests import the checkout.

use std::collections::BTreeSet;

use serde_json::Value;

use super::folder::{Folder, Tool, is_aside, is_for_tests};
use crate::Result;

/// What projects call the dependencies of their tests, the most exact first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// How far below a project its tests are looked for.
const DEEPEST_TEST: usize = 4;

pub fn find(folder: &Folder) -> Result<Option<Tool>> {
    let pyproject: Value = toml::from_str(&folder.text("pyproject.toml")?).unwrap_or_default();
    let is_package = folder.has("setup.py") || ["project", "build-system"].iter().any(|key| pyproject[key].is_object());
    let requirements = requirements(folder)?;
    let is_declared = is_package || !requirements.is_empty() || folder.has("manage.py");
    // With nothing to say that a project is here, tests further down are another's. An importable package is none.
    let is_part_of_one = folder.has("__init__.py") && folder.parent.is_some();
    let mut test_dirs = BTreeSet::new();
    let mut needs_pytest = is_declared;
    visit_tests(folder, if is_declared { DEEPEST_TEST } else { 0 }, &mut |dir, file| {
        test_dirs.insert(dir.path[folder.path.len()..].trim_start_matches('/').to_owned());
        let is_plain =
            |text: String| text.contains("TestCase") && !text.contains("pytest") && !text.contains("\ndef test");
        needs_pytest = needs_pytest || !file.starts_with("test_") || !is_plain(dir.text(file)?);
        Ok(())
    })?;
    let has_tests = !is_part_of_one && !test_dirs.is_empty();
    if !is_declared && !has_tests {
        return Ok(None);
    }
    // Python's own runner needs nothing installed, but overlooks the tests in a second directory.
    if let ([dir], false) = (&Vec::from_iter(test_dirs)[..], needs_pytest) {
        let check = format!("python3 -m unittest discover -s {}", shlex::try_quote(&format!("./{dir}"))?);
        return Ok(Some(folder.tool("unittest", None, Some(&check))));
    }
    let is_set_for_pytest =
        folder.has("conftest.py") || folder.has("pytest.ini") || pyproject["tool"]["pytest"].is_object();
    let runner =
        if folder.has("manage.py") && !is_set_for_pytest { "python manage.py test" } else { "python -m pytest" };
    let for_tests = |table: &Value| TEST_GROUPS.into_iter().find(|name| table[name].is_array());
    let extra = for_tests(&pyproject["project"]["optional-dependencies"]);
    let group = for_tests(&pyproject["dependency-groups"]).map(|name| format!(" --group {name}")).unwrap_or_default();

    let (name, install, check) = if folder.has("uv.lock") {
        let extra = extra.map(|name| format!(" --extra {name}")).unwrap_or_default();
        ("uv", format!("uv sync --frozen{extra}{group} && uv pip install pytest"), format!("uv run --no-sync {runner}"))
    } else {
        let package = match extra {
            Some(extra) => format!(" -e '.[{extra}]'"),
            None => if is_package { " -e ." } else { "" }.to_owned(),
        };
        let upgrade = if group.is_empty() { "" } else { " && .venv/bin/pip install 'pip>=25.1'" };
        let install =
            format!("python3 -m venv .venv{upgrade} && .venv/bin/pip install pytest{requirements}{group}{package}");
        ("pip", install, format!(". .venv/bin/activate && {runner}"))
    };
    // A project in another language may only be packaged for Python.
    let is_anothers = !has_tests && ["Cargo.toml", "go.mod", "package.json"].iter().any(|file| folder.has(file));
    Ok((!is_anothers).then(|| folder.tool(name, Some(&install), has_tests.then_some(&check))))
}

/// As arguments for pip.
fn requirements(folder: &Folder) -> Result<String> {
    let shelved = folder.dirs.contains("requirements").then(|| folder.enter("requirements")).transpose()?;
    let named_for = |purpose: &&str| {
        let names =
            [format!("requirements-{purpose}"), format!("requirements_{purpose}"), format!("{purpose}-requirements")];
        let beside = names.map(|name| name + ".txt").into_iter().find(|file| folder.has(file));
        let is_shelved = shelved.as_ref().is_some_and(|dir| dir.has(&format!("{purpose}.txt")));
        beside.or(is_shelved.then(|| format!("requirements/{purpose}.txt")))
    };
    let basic = Some("requirements.txt".to_owned()).filter(|file| folder.has(file)).or_else(|| named_for(&"base"));
    Ok(basic.into_iter().chain(TEST_GROUPS.iter().find_map(named_for)).map(|file| format!(" -r {file}")).collect())
}

/// Calls `found` with each file of tests, down to `depth`, or to any within a directory for tests.
fn visit_tests(folder: &Folder, depth: usize, found: &mut dyn FnMut(&Folder, &str) -> Result<()>) -> Result<()> {
    let is_djangos = std::iter::successors(folder.parent, |it| it.parent).any(|above| above.has("manage.py"));
    let is_test = |stem: &str| stem.starts_with("test_") || stem.ends_with("_test") || (stem == "tests" && is_djangos);
    let tests = folder.files.iter().filter(|file| file.strip_suffix(".py").is_some_and(is_test));
    for file in tests {
        found(folder, file)?;
    }
    let mut dirs = folder.dirs.iter().filter(|dir| !is_aside(dir) && (depth > 0 || is_for_tests(dir)));
    dirs.try_for_each(|dir| {
        visit_tests(&folder.enter(dir)?, if is_for_tests(dir) { DEEPEST_TEST } else { depth - 1 }, found)
    })
}
