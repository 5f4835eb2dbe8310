//! `ecosystems.toml`, as types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| toml::from_str(include_str!("ecosystems.toml")).expect("our catalog is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    asides: Vec<String>,
    manifests: Vec<String>,
    #[serde(rename = "ecosystem")]
    pub ecosystems: Vec<Ecosystem>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    /// What its test check is called beside others.
    pub name: Value,
    /// It is tried only where nothing else has tests, and nothing says that its command runs any.
    pub is_guess: bool,
    /// Within another project it is often only packaging, like the `android` of an app, so it counts only with tests.
    pub needs_tests_if_nested: bool,
    manifests: Vec<String>,
    outputs: Vec<String>,
    caches: Vec<String>,
    /// The programs that work only with what it installs.
    pub owns: Vec<String>,
    pub applies: Value,
    /// Whether a folder is the root of a workspace.
    pub workspace: Value,
    /// Whether a folder is no member of the workspace around it.
    pub standalone: Value,
    /// The programs that must be on `PATH`, with spaces between them.
    pub needs: Value,
    /// What goes before a command so that it finds what was installed.
    pub enter: Value,
    /// It runs in the workspace's root, as `before_test` does.
    pub install: Value,
    pub setup: Value,
    pub before_test: Value,
    pub test: Value,
    /// Conditions, whose globs are those of the tests' sources.
    pub test_files: Vec<String>,
    /// The further checks, by name.
    pub checks: BTreeMap<String, Value>,
    pub values: BTreeMap<String, Value>,
}

/// It comes to a text. An empty one means no, or none.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    FirstOf(Vec<Case>),
    Case(Box<Case>),
}

impl Default for Value {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Constants to try as `it`.
    pub each: Vec<String>,
    /// A condition, whose captures or paths are tried as `it`.
    pub found: Option<String>,
    /// Whether to join the results for every `it` that holds, instead of taking the first.
    pub every: bool,
    #[serde(rename = "if")]
    pub all: Vec<String>,
    pub any: Vec<String>,
    pub unless: Vec<String>,
    /// Without it, the result is only a yes.
    pub is: Option<String>,
}

fn of_all(list: fn(&Ecosystem) -> &Vec<String>) -> impl Iterator<Item = &'static str> {
    CATALOG.ecosystems.iter().flat_map(list).map(String::as_str)
}

/// What decides a project's dependencies, whether or not it is there.
pub fn manifests() -> impl Iterator<Item = &'static str> {
    of_all(|ecosystem| &ecosystem.manifests).chain(CATALOG.manifests.iter().map(String::as_str))
}

/// Where package managers put what they fetch or build, inside a checkout.
pub fn output_dirs() -> impl Iterator<Item = &'static str> {
    of_all(|ecosystem| &ecosystem.outputs)
}

/// The endings of the names that tools give to their caches.
pub fn cache_names() -> impl Iterator<Item = &'static str> {
    of_all(|ecosystem| &ecosystem.caches)
}

/// Whether a directory of this name holds something other than the project's own code.
pub fn is_aside(dir: &str) -> bool {
    dir.starts_with('.') || CATALOG.asides.iter().any(|aside| aside == dir) || output_dirs().any(|it| it == dir)
}
