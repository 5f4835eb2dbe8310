//! What a change is, as it was opened.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, CommitId, Criterion, Globs, RoleName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeSpec {
    pub name: ChangeName,
    pub task: String,
    /// Empty when the change may touch anything.
    pub owns: Globs,
    pub target: String,
    pub base: CommitId,
    /// A commit on the base for the worktree to start with: the user's uncommitted work, or a fork's files.
    pub seed: Option<CommitId>,
    /// The checkout from which it was made.
    pub root: PathBuf,
    pub worktree: PathBuf,
    /// The supervisor's own files for it.
    pub private: PathBuf,
    pub by_hand: bool,
    pub part: Part,
    /// Its readers and writers, in order.
    pub steps: Vec<RoleName>,
    /// Beyond those that policy requires.
    pub reviewers: Vec<RoleName>,
    /// The user's limit on a whole plan, which holds as well as `owns`.
    pub confines: Globs,
    /// What its last writer may write.
    pub writes: Globs,
    /// The writers that must have done their part before the last one.
    pub stages: Vec<RoleName>,
    pub after: Vec<ChangeName>,
    pub criteria: Vec<Criterion>,
    pub assumptions: Vec<String>,
}

impl ChangeSpec {
    /// A change made by hand, with no task or limits and no place on disk yet.
    pub fn new(name: ChangeName, target: String, base: CommitId) -> Self {
        Self {
            name,
            target,
            base,
            by_hand: true,
            part: Part::Alone,
            task: String::new(),
            owns: Globs::default(),
            seed: None,
            root: PathBuf::new(),
            worktree: PathBuf::new(),
            private: PathBuf::new(),
            steps: Vec::new(),
            reviewers: Vec::new(),
            confines: Globs::default(),
            writes: Globs::default(),
            stages: Vec::new(),
            after: Vec::new(),
            criteria: Vec::new(),
            assumptions: Vec::new(),
        }
    }
}

/// A change's part in its run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Asked for directly, and made at once.
    Alone,
    /// No change to files, but the run's own work: reading, planning and scheduling. It is named after the run.
    Lead,
    /// The one change of a plan.
    Only,
    /// One of several, which stack up and land together.
    Member,
}
