//! Everything that can happen, as the journal stores it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::*;
use crate::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: i64,
    pub at: Timestamp,
    pub stream: StreamId,
    pub change: Option<ChangeName>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Event {
    RunStarted(Run),
    /// Something that the user should know, which changes no state.
    Notice {
        text: String,
    },
    /// Recorded before the worktree is made.
    ChangeOpened(ChangeSpec),
    WorktreeMade,
    /// Setup turned the worktree's content from one tree into another. What it wrote is no part of the change.
    SetupWrote {
        before: TreeId,
        after: TreeId,
    },
    /// The builder's worktree has been set up.
    Prepared,
    /// The workflow takes the change up, or up again.
    Resumed,
    Halted(Halt),
    MessageSent {
        text: String,
    },
    /// The user began a turn in an interactive builder. Their words are here if we saw them typed.
    Steered {
        text: Option<String>,
    },
    Commented(Finding),
    SessionStarted(SessionStart),
    ConversationOpened {
        session: SessionId,
        conversation: String,
    },
    SessionEnded {
        session: SessionId,
        ending: Ending,
        answer: Option<Hash>,
    },
    SnapshotTaken(Snapshot),
    /// Recorded before `merged` is written over `saved` in the worktree.
    SyncStarted(Sync),
    Synced,
    CheckStarted {
        name: String,
    },
    CheckFinished(CheckResult),
    /// The check was stopped, or could not run, and so proves nothing.
    CheckAbandoned,
    VerdictGiven(Verdict),
    FindingDismissed {
        finding: FindingId,
        reason: String,
    },
    Approved(Approval),
    VerifyStarted,
    /// What the gate said at the end of `verify`.
    Judged {
        reasons: Vec<Reason>,
    },
    /// Recorded before the branch moves.
    LandingStarted(Landing),
    LandingAbandoned,
    Landed(Landing),
    WorktreeFreed,
    ChangeRemoved,
}

/// A request, with the roles that it pinned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub route: String,
    /// The route's roles in order, then the reviewers.
    pub roles: Vec<Role>,
    pub land: bool,
    pub interactive: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeSpec {
    pub name: ChangeName,
    pub task: String,
    /// Empty when the change may touch anything.
    pub owns: Globs,
    pub target: String,
    pub base: CommitId,
    /// The checkout from which it was made.
    pub root: PathBuf,
    pub worktree: PathBuf,
    /// The supervisor's own files for it.
    pub private: PathBuf,
    pub by_hand: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: CommitId,
    pub tree: TreeId,
    pub base: CommitId,
    pub digest: Option<Digest>,
    pub files: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sync {
    pub onto: CommitId,
    pub saved: TreeId,
    pub merged: TreeId,
    pub conflicts: Vec<Conflict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub branch: String,
    /// Whether the branch is made for it, rather than moved from `onto`.
    pub new_branch: bool,
    pub onto: CommitId,
    pub commit: CommitId,
    pub digest: Digest,
    /// The user's reason for passing over the gate.
    pub overridden: Option<String>,
}

/// Why the workflow put a change down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "halt", rename_all = "kebab-case")]
pub enum Halt {
    Accepted {
        digest: Digest,
    },
    Waiting(Problem),
    Failed(Problem),
    /// The machine, a login or the configuration is at fault, not the work.
    Broken(Problem),
    /// Accepted, but the landing that the run asked for could not be made.
    Unlanded(Problem),
    Cancelled,
    Interrupted,
}
