//! A git ref by which we keep someone's work.

use super::{ChangeName, CommitId, TreeId};

#[derive(Clone, Debug)]
pub struct KeptRef {
    pub name: String,
    /// The change or the run. Several may have had this name in turn.
    pub owner: ChangeName,
    pub content: KeptContent,
    pub commit: CommitId,
    pub tree: TreeId,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeptContent {
    /// A snapshot or a run's stack. Only its tree matters.
    Files,
    /// The worktree before and after its setup.
    Setup,
    /// One of its snapshots, as we put it on its plan's stack.
    Stacked,
    /// Commits that a person or a builder made, or what a worktree started with.
    Commits,
    /// As a stash is. Its parents may hold files that it lacks.
    Merge,
}
