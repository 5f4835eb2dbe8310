//! An install that only fetches one Node package's dependencies. It owes nothing to that package's version or sources.

use std::path::Path;

use serde_json::Value;

use crate::Result;
use crate::model::CommitId;
use crate::repo::{Difference, Repo};

const MANAGERS: [&str; 5] = ["npm", "pnpm", "yarn", "bun", "corepack"];
/// What an install runs of the package itself.
const SCRIPTS: [&str; 8] =
    ["preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare", "postprepare", "dependencies"];
/// With any of these, an install builds the package, runs code of its own or links several.
const SIGNS_OF_MORE: [&str; 4] = ["binding.gyp", "pnpm-workspace.yaml", ".pnpmfile.cjs", ".yarnrc.yml"];
const SOURCES: [&str; 9] = ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "md"];

/// The files that give the package's version.
const VERSIONED: [&str; 2] = ["package.json", "package-lock.json"];

pub fn is_plain_install(repo: &Repo, commit: &CommitId, command: &str) -> Result<bool> {
    let mut words = command.split_whitespace();
    let is_plain_word = |word: &str| {
        let is_option = word.starts_with("--") && word.chars().all(|c| c.is_ascii_alphanumeric() || "-=".contains(c));
        is_option || MANAGERS.contains(&word) || ["ci", "install"].contains(&word)
    };
    if !words.next().is_some_and(|first| MANAGERS.contains(&first)) || !words.all(is_plain_word) {
        return Ok(false);
    }
    let names = repo.entries_at(commit, Path::new(""))?;
    if names.iter().any(|(name, _)| SIGNS_OF_MORE.contains(&name.as_str())) {
        return Ok(false);
    }
    let Some(bytes) = repo.file_at(commit, Path::new("package.json"))? else { return Ok(false) };
    let Ok(package) = serde_json::from_slice::<Value>(&bytes) else { return Ok(false) };
    let has_local_dependencies = ["\"file:", "\"link:", "\".", "\"workspace:"].iter().any(|start| {
        let kinds = ["dependencies", "devDependencies", "optionalDependencies"];
        kinds.iter().any(|kind| package[kind].to_string().contains(start))
    });
    let has_scripts = SCRIPTS.iter().any(|name| !package["scripts"][name].is_null());
    Ok(!has_scripts && !has_local_dependencies && package["workspaces"].is_null())
}

/// Whether such an install is the same on both sides of `difference`.
pub fn is_harmless(difference: &Difference) -> bool {
    match difference {
        Difference::Unread { path } => is_source(path),
        Difference::Read { path, old, new } => VERSIONED.contains(&path.as_str()) && differ_only_in_version(old, new),
    }
}

fn is_source(path: &str) -> bool {
    let is_hidden = path.split('/').any(|name| name.starts_with('.') || name == "node_modules");
    !is_hidden && path.rsplit_once('.').is_some_and(|(_, extension)| SOURCES.contains(&extension))
}

fn differ_only_in_version(one: &[u8], other: &[u8]) -> bool {
    let without_version = |bytes: &[u8]| {
        let mut file: Value = serde_json::from_slice(bytes).ok()?;
        file.as_object_mut()?.remove("version");
        if let Some(root) = file.pointer_mut("/packages/").and_then(Value::as_object_mut) {
            root.remove("version");
        }
        Some(file)
    };
    without_version(one).is_some_and(|one| Some(one) == without_version(other))
}

#[test]
fn only_the_packages_own_version_and_its_sources_are_harmless() {
    let read =
        |path: &str, old: &str, new: &str| Difference::Read { path: path.into(), old: old.into(), new: new.into() };
    let unread = |path: &str| Difference::Unread { path: path.into() };
    let lock = |own: u8, other: u8| {
        format!(r#"{{"version": "{own}", "packages": {{"": {{"version": "{own}"}}, "a": {{"version": "{other}"}}}}}}"#)
    };
    assert!(is_harmless(&read("package-lock.json", &lock(1, 1), &lock(2, 1))));
    assert!(is_harmless(&unread("test/new.test.js")));
    for difference in [
        read("package-lock.json", &lock(1, 1), &lock(2, 2)),
        read("lib/package.json", &lock(1, 1), &lock(2, 1)),
        read("package.json", "{", "{ "),
        unread(".pnpmfile.cjs"),
        unread("binding.gyp"),
    ] {
        assert!(!is_harmless(&difference));
    }
}
