//! Ids are types, so that a digest cannot be passed where a tree belongs.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Result, refuse, text};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(String);

        impl $name {
            pub fn new(id: impl ToString) -> Self {
                Self(id.to_string())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

ids! {
    /// The events of one run (`r1`) or of one hand-made change (`h1`).
    StreamId,
    ChangeName,
    RoleName,
    /// One agent process (`s1`).
    SessionId,
    /// `F1`, unique in a repository.
    FindingId,
    /// `Q1`, unique in a repository.
    QuestionId,
    CommitId,
    TreeId,
    /// The SHA-256 of an exact diff.
    Digest,
    /// The SHA-256 of anything else: a stored output, a check's definition, a task.
    Hash,
}

impl Hash {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }
}

impl Digest {
    const FEWEST_DIGITS: usize = 8;

    pub fn short(&self) -> String {
        format!("{self:.12}")
    }

    /// Whether the user named this digest, by all of it or by its first digits.
    pub fn is_named_by(&self, digits: &str) -> Result<bool> {
        let fewest = Self::FEWEST_DIGITS;
        if digits.len() < fewest || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            refuse!(
                "`{digits}` is not a digest",
                "Give {fewest} or more of the digits that `supervisor gate-check` prints."
            );
        }
        Ok(self.0.starts_with(&digits.to_ascii_lowercase()))
    }
}

impl ChangeName {
    const LONGEST: usize = 64;

    /// A name that is safe as a directory, a ref, a tmux window and a shell word.
    pub fn parse(name: &str) -> Result<Self> {
        let longest = Self::LONGEST;
        let well_formed = name.len() <= longest
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !(name.contains("..") || name.ends_with('.') || name.ends_with(".lock"));
        if !well_formed {
            let name = text::headline(name, 80);
            refuse!(
                "`{name}` cannot be the name of a change",
                "Use up to {longest} letters, digits, `-`, `_` and `.`, starting with a letter or digit, like `fix-login`."
            );
        }
        if name.strip_prefix('r').is_some_and(|number| number.parse::<u64>().is_ok()) {
            refuse!(
                "`{name}` looks like the id of a run",
                "Choose a name that describes the change, like `fix-login`."
            );
        }
        Ok(Self::new(name))
    }

    /// A name made of the first words of a task.
    pub fn for_task(task: &str) -> Self {
        let words = slug::slugify(text::title(task, 40));
        Self::parse(&words).unwrap_or_else(|_| Self::new("change"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_tasks() {
        for (task, name) in [("Fix the off-by-one!", "fix-the-off-by-one"), ("???", "change"), ("r2", "change")] {
            assert_eq!(ChangeName::for_task(task).as_str(), name);
        }
    }

    #[test]
    fn names_that_mean_something_to_git_or_a_shell_are_refused() {
        for name in ["", "-x", "a/b", "..", "a..b", "a b", "a.lock", "a;", "r12", "é", &"x".repeat(65)] {
            assert!(ChangeName::parse(name).is_err(), "{name}");
        }
    }
}
