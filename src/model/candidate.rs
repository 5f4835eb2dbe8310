//! What would land, and the reasons why it may not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommitId, Digest, TreeId};

/// A snapshot merged with the commit that it would land on.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub onto: CommitId,
    pub snapshot: TreeId,
    /// Absent when the merge conflicts.
    pub diff: Option<Diff>,
    /// The paths that it changes; with a conflict, as against its own base.
    pub paths: Vec<String>,
    /// What tells the snapshot's content from any other, for each path that is frozen or may be about to be.
    pub contents: std::collections::BTreeMap<String, String>,
    /// Why this is not exactly the work in the worktree. Neither approval nor override passes these.
    pub obstacles: Vec<Reason>,
    /// What git ignores in the worktree, and so is no part of the change.
    pub ignored: Vec<String>,
}

impl Candidate {
    pub fn digest(&self) -> Option<&Digest> {
        self.diff.as_ref().map(|diff| &diff.digest)
    }

    /// The diff, if there is one that could land.
    pub fn landable(&self) -> Option<&Diff> {
        self.diff.as_ref().filter(|diff| self.obstacles.is_empty() && !diff.paths.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diff {
    pub tree: TreeId,
    pub digest: Digest,
    pub paths: Vec<String>,
}

/// A path that a merge left for someone to resolve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub path: String,
    /// Lines that looked like markers before the merge, and so may stay.
    pub markers_before: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    EmptyDiff,
    NoChecks,
    NoEvidence,
    StaleEvidence,
    CheckFailed,
    OpenFinding,
    OutOfScope,
    ProtectedPath,
    Conflict,
    UnsupportedFile,
    TooLarge,
    OpenQuestion,
}

impl Code {
    /// Whether the user's word is enough to pass it.
    pub fn is_approvable(self) -> bool {
        matches!(self, Self::OutOfScope | Self::ProtectedPath)
    }
}

/// One ground on which the gate refuses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Reason {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), path: None }
    }

    pub fn at(code: Code, path: &str, predicate: &str) -> Self {
        Self { code, message: format!("{path} {predicate}"), path: Some(path.to_owned()) }
    }
}
