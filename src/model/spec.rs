//! What a change is, as it was opened.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeKind, ChangeName, CommitId, Criterion, Globs, RoleName};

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
    #[serde(flatten)]
    #[schemars(with = "super::kind::StoredKind")]
    pub kind: ChangeKind,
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
            kind: ChangeKind::Hand,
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

    /// Where a person finds its files. Only `worktree` is ours to write.
    pub fn files(&self) -> PathBuf {
        self.kind.adoption().map_or(self.worktree.clone(), |it| it.worktree.clone().unwrap_or_default())
    }
}
