//! `vocabulary.toml`, as types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::patterns::{is_like, is_like_any};

pub static VOCABULARY: LazyLock<Vocabulary> =
    LazyLock::new(|| toml::from_str(include_str!("vocabulary.toml")).expect("our vocabulary is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    pub environments: List,
    pub wrappers: List,
    pub wrapper_options: List,
    pub chores: List,
    pub chore_actions: List,
    pub deployments: List,
    pub unfit_phrases: List,
    pub unfit_words: List,
    pub unfit_flags: List,
    pub formatters: List,
    pub dry_flags: List,
    pub built_dirs: List,
    pub idle_variables: List,
    pub toolboxes: List,
    #[serde(rename = "kind")]
    pub kinds: Vec<Kind>,
    pub arguments: Vec<Arguments>,
    pub covers: BTreeMap<String, List>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    pub name: String,
    pub programs: List,
    pub words: List,
    pub is_build: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Arguments {
    pub of: List,
    pub flags: List,
    pub options: List,
    pub narrowing_flags: List,
    pub narrowing_options: List,
}

#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct List(pub Vec<String>);

impl From<String> for List {
    fn from(text: String) -> Self {
        Self(text.split(',').map(|entry| entry.trim().to_owned()).collect())
    }
}

impl List {
    pub fn has(&self, word: &str) -> bool {
        is_like_any(word, &self.0)
    }

    /// Whether it has a part of a name such as `test:unit` or `Build and deploy`.
    pub fn has_part_of(&self, name: &str) -> bool {
        name.to_ascii_lowercase().split(|c: char| !c.is_ascii_alphanumeric()).any(|part| self.has(part))
    }

    /// The words that follow the first phrase that `words` start with.
    pub fn strip_from<'a>(&self, words: &'a [String]) -> Option<&'a [String]> {
        self.0.iter().find_map(|phrase| {
            let mut rest = words;
            for pattern in phrase.split(' ') {
                rest = rest.split_first().filter(|(word, _)| is_like(word, pattern))?.1;
            }
            Some(rest)
        })
    }

    pub fn starts(&self, words: &[String]) -> bool {
        self.strip_from(words).is_some()
    }
}
