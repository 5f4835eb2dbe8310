//! What agents ask of the user and of each other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, Commands, Globs, Hash, QuestionId, RoleName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub id: QuestionId,
    pub text: String,
    pub options: Vec<String>,
    pub asked_by: RoleName,
    /// The hash of the plan and the documents that it arose from.
    pub basis: Hash,
    /// For a plan's question, the changes that wait for it. None named means all.
    pub changes: Vec<ChangeName>,
    /// Paths that a yes gives to the change.
    pub grants: Option<Globs>,
    /// Commands that a yes gives to a project that has none.
    pub proposes: Option<Commands>,
}

impl Question {
    pub const YES: &str = "yes";
    pub const NO: &str = "no";

    pub fn is_yes_or_no(&self) -> bool {
        self.grants.is_some() || self.proposes.is_some()
    }

    /// The answer that the user's `words` give: a number stands for that option.
    pub fn answer_from(&self, words: &str) -> String {
        let numbered = words.trim().parse::<usize>().ok().and_then(|number| self.options.get(number.checked_sub(1)?));
        let named = self.options.iter().find(|option| option.eq_ignore_ascii_case(words.trim()));
        named.or(numbered).map_or(words.trim(), String::as_str).to_owned()
    }
}

impl std::fmt::Display for Question {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.id, self.text)?;
        self.options.iter().zip(1..).try_for_each(|(option, number)| write!(f, "\n{number}. {option}"))
    }
}

/// A writer's wish to change more than it owns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PathRequest {
    pub paths: Globs,
    pub reason: String,
}

/// A message from another change's agent. Unlike the user's, it is no part of the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mail {
    pub from: ChangeName,
    pub text: String,
}
