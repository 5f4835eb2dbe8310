//! npm, pnpm and Yarn.

use serde_json::Value;

use super::folder::{Folder, Tool};
use crate::Result;

pub fn find(folder: &Folder) -> Result<Option<Tool>> {
    let own = package(folder)?;
    if own.is_null() {
        return Ok(None);
    }
    let home = workspace_around(folder)?.unwrap_or(folder);
    let shared = package(home)?;
    let (name, install) = manager(home, &shared);
    // As a part of the check, a build that fails is something to mend, and no broken environment.
    let builder = [(home, &shared), (folder, &own)].into_iter().find(|(_, it)| script(it, "build").is_some());
    let build = builder.map(|(folder, _)| folder.command(&format!("{name} run build")));
    let test = test_command(name, &own).map(|test| folder.command(&test));
    let check = test.map(|test| build.into_iter().chain([test]).collect::<Vec<_>>().join(" && "));
    Ok(Some(Tool { name, install: Some(home.command(&format!("{name} {install}"))), check }))
}

fn package(folder: &Folder) -> Result<Value> {
    Ok(serde_json::from_str(&folder.text("package.json")?).unwrap_or_default())
}

fn script<'a>(package: &'a Value, name: &str) -> Option<&'a str> {
    package["scripts"][name].as_str()
}

fn workspace_around<'a>(folder: &Folder<'a>) -> Result<Option<&'a Folder<'a>>> {
    for above in std::iter::successors(folder.parent, |it| it.parent) {
        if above.has("pnpm-workspace.yaml") || !package(above)?["workspaces"].is_null() {
            return Ok(Some(above));
        }
    }
    Ok(None)
}

/// Its name, and the arguments that have it install.
fn manager(folder: &Folder, package: &Value) -> (&'static str, &'static str) {
    let is_named = |manager| package["packageManager"].as_str().is_some_and(|it| it.starts_with(manager));
    if folder.has("pnpm-lock.yaml") {
        ("pnpm", "install --frozen-lockfile")
    } else if folder.has("yarn.lock") && (folder.has(".yarnrc.yml") || is_named("yarn") && !is_named("yarn@1.")) {
        ("yarn", "install --immutable")
    } else if folder.has("yarn.lock") {
        ("yarn", "install --frozen-lockfile")
    } else if folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json") {
        ("npm", "ci --no-audit --no-fund")
    } else if is_named("pnpm") || folder.has("pnpm-workspace.yaml") {
        ("pnpm", "install --no-lockfile")
    } else {
        ("npm", "install --no-package-lock --no-audit --no-fund")
    }
}

/// The words of each command in a script.
fn commands(script: &str) -> Vec<Vec<String>> {
    // Within quotes this only adds spaces to a word.
    let spaced = ["&", "|", ";"].iter().fold(script.to_owned(), |script, mark| script.replace(mark, " ; "));
    let words = shlex::split(&spaced).unwrap_or_default();
    words.split(|word| word == ";").filter(|command| !command.is_empty()).map(<[_]>::to_vec).collect()
}

fn test_command(manager: &str, package: &Value) -> Option<String> {
    // `npm init` writes a test script that tests nothing, and people make it pass.
    let is_idle = |command: &Vec<String>| matches!(command[0].as_str(), "echo" | "printf" | "exit" | "true" | ":");
    script(package, "test").filter(|test| !commands(test).iter().all(is_idle))?;
    // An audit needs the network, and says nothing of a change.
    let is_audit = |command: &Vec<String>| command.iter().any(|word| word == "audit" || word == "aud");
    let only_audits = script(package, "posttest").is_some_and(|after| commands(after).iter().all(is_audit));
    // Without the variable, some runners wait for edits.
    Some(match (manager, only_audits, script(package, "pretest")) {
        ("npm", true, Some(_)) => "npm run pretest && CI=true npm test --ignore-scripts".to_owned(),
        ("npm", true, None) => "CI=true npm test --ignore-scripts".to_owned(),
        _ => format!("CI=true {manager} test"),
    })
}
