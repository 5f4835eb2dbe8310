//! The compiled-in table of runners. `runners.toml` says what its keys mean.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use serde::{Deserialize, Deserializer};

pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("runners.toml")).expect("the compiled-in table is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub runners: Vec<Runner>,
    pub languages: Vec<Language>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runner {
    pub name: String,
    /// What divides a test's own name from those of the groups that it is in.
    pub nesting: Option<String>,
    pub call: Option<Call>,
    pub lines: Option<LineRules>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    pub program: Option<String>,
    pub when: Vec<String>,
    pub script: Option<String>,
    pub unless: Vec<String>,
    pub drop: Vec<String>,
    pub count: Vec<String>,
    pub select: Vec<String>,
    /// The selected files take the place of those that the command names.
    pub replaces_files: bool,
    /// Its results are taken from the events of Mocha's runner.
    pub listens: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Meaning {
    Sign,
    Passed,
    Failed,
    Skipped,
    Suite,
    SuiteAbove,
    Output,
    OutputAbove,
    SomePassed,
    Failures,
    FailedAbove,
    Stop,
}

pub struct LineRules {
    /// One for each rule.
    pub patterns: Patterns,
    pub meanings: Vec<Vec<Meaning>>,
}

impl<'de> Deserialize<'de> for LineRules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut sources = Vec::new();
        let mut meanings = Vec::new();
        for rule in Vec::<Vec<String>>::deserialize(deserializer)? {
            let mut words = rule.into_iter();
            sources.extend(words.next());
            let meaning = |word| toml::Value::String(word).try_into().map_err(serde::de::Error::custom);
            meanings.push(words.map(meaning).collect::<Result<_, _>>()?);
        }
        Ok(Self { patterns: Patterns::new(sources), meanings })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Language {
    pub extensions: Vec<String>,
    pub sign: Option<Patterns>,
    pub pattern: Patterns,
}

/// Compiled when first used, since most commands need none.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Patterns {
    sources: Vec<String>,
    compiled: std::sync::OnceLock<Regex>,
}

impl Patterns {
    fn new(sources: Vec<String>) -> Self {
        Self { sources, compiled: std::sync::OnceLock::new() }
    }

    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new_many(&self.sources).expect("the compiled-in patterns are valid"))
    }
}

impl From<String> for Patterns {
    fn from(source: String) -> Self {
        Self::new(vec![source])
    }
}

/// Empty if the pattern has no such group, or it took no part in the match.
pub fn group<'a>(captures: &Captures, text: &'a str, name: &str) -> &'a str {
    captures.get_group_by_name(name).and_then(|span| text.get(span.range())).unwrap_or_default()
}
