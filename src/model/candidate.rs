//! What would land, and the reasons why it may not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommitId, Digest, TreeId, TrialTree};

/// A snapshot merged with the commit that it would land on.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub onto: CommitId,
    pub snapshot: TreeId,
    /// Absent when the merge conflicts.
    pub diff: Option<Diff>,
    /// The paths that it changes; with a conflict, as against its own base.
    pub paths: Vec<String>,
    /// What tells the snapshot's content from any other, for each path that is frozen, may be about to be, or
    /// had a conflict without markers.
    pub contents: std::collections::BTreeMap<String, String>,
    /// Why this is not exactly the work in the worktree. Neither approval nor override passes these.
    pub obstacles: Vec<Reason>,
    /// Credentials, links that lead out and large files, which need the user's approval.
    pub hazards: Vec<Reason>,
    pub trial_trees: Vec<TrialTree>,
    /// Those of its paths that are source code, and not only tests.
    pub sources: Vec<String>,
    /// What git ignores in the worktree, and so is no part of the change.
    pub ignored: Vec<String>,
}

impl Candidate {
    /// For a change whose files do not matter.
    pub fn without_files(onto: CommitId, snapshot: TreeId) -> Self {
        Self {
            onto,
            snapshot,
            diff: None,
            paths: Vec::new(),
            contents: Default::default(),
            obstacles: Vec::new(),
            hazards: Vec::new(),
            trial_trees: Vec::new(),
            sources: Vec::new(),
            ignored: Vec::new(),
        }
    }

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
    /// What the merge left there, if it could write no markers. The conflict stands for as long as that is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmarked: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// Nothing differs from the target, or the change has landed.
    EmptyDiff,
    /// No checks are configured or detected. Name some, or write `checks = []`.
    NoChecks,
    /// A check or a review has not run. `verify` runs it.
    NoEvidence,
    /// A check or a review ran on something else, so `verify` again. Or `--digest` names another diff, so read the diff
    /// again.
    StaleEvidence,
    /// A check or its setup failed, timed out or changed tracked files. Or no test passed, new tests do not run or are
    /// unsteady, or `gate.fail_before` or `gate.mutants` is required and not met. Repair it, or `waive` a check that
    /// fails on the target too.
    CheckFailed,
    /// A blocking finding stands. Repair it, or `dismiss` it.
    OpenFinding,
    /// A path is outside those that the change owns. Revert it, or `approve`.
    OutOfScope,
    /// A path is protected, a link leaves the repository or enters `.git`, or a test is weakened or lost. Read the
    /// diff, and `approve`.
    ProtectedPath,
    /// The merge with the target conflicts, or a conflict is unresolved. `send` the change to a builder, or resolve it
    /// after `change sync`.
    Conflict,
    /// A snapshot cannot hold something: a nested repository, edits inside a submodule, a name that git forbids,
    /// something unreadable, or a pipe, socket or device in place of a tracked file. It is also given for uncommitted
    /// work beside an adopted branch, and for a copy of an included ignored file.
    UnsupportedFile,
    /// A new or edited file is over 10 MiB, which `approve` allows. Or the files are past the limits of a snapshot,
    /// which nothing allows.
    TooLarge,
    /// The diff adds a credential. Remove it, or `approve` a false alarm.
    Secret,
    /// A question has no answer. Give one with `answer`.
    OpenQuestion,
    /// A check passed only after more than two failures, or after a failure of a test that the change wrote. Repair it,
    /// or `approve`.
    Flaky,
}

/// One reason for which the gate refuses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Whether the user's word is enough to pass it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approvable: bool,
    /// It is about a check that could not start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_started: bool,
    /// It is about a check that fails on the target too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_on_target: bool,
}

impl Reason {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            path: None,
            approvable: false,
            not_started: false,
            fails_on_target: false,
        }
    }

    pub fn at(code: Code, path: &str, predicate: &str) -> Self {
        Self { path: Some(path.to_owned()), ..Self::new(code, format!("{path} {predicate}")) }
    }

    pub fn approvable(self) -> Self {
        Self { approvable: true, ..self }
    }
}
