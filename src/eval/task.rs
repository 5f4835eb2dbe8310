//! A suite's tasks, and how their answers are scored.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::expected::Expected;
use super::rubric::Rubric;
use super::store::Overlay;
use crate::model::{Plan, TreeId};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub request: String,
    pub base: TreeId,
    pub scorer: Scorer,
    pub references: Vec<Reference>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scorer {
    Tests(Tests),
    Plan(Rubric),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tests {
    /// They replace whatever the answer has at their paths.
    pub files: Overlay,
    pub run: String,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// What pytest's summary must show. Without it, the exit status decides.
    pub expected: Option<Expected>,
}

/// An answer whose worth is known.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub is_good: bool,
    pub answer: Answer,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Nothing,
    Files(TreeId),
    Plan(Box<Plan>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Suite {
    pub tasks: Vec<Task>,
    /// Wherever the tests or the answers can be read on this machine.
    pub secret_places: BTreeSet<PathBuf>,
}
