//! A change's files: its worktree, what was put there, and what has been saved of it.

use std::collections::BTreeSet;

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Workspace {
    pub has_worktree: bool,
    /// Setup has run in it.
    pub prepared: bool,
    /// The paths that were put there for the builder, and are no part of the change.
    pub supplied: Vec<String>,
    /// The size and hash of each of the user's own files among them.
    pub private_files: Vec<(u64, Hash)>,
    /// The worktree's content before and after each setup that changed it.
    pub setups: Vec<(TreeId, TreeId)>,
    pub snapshot: Option<Snapshot>,
    /// All the snapshots since the last merge, whose objects the builder's own git may rely on.
    pub recent_snapshots: Vec<CommitId>,
    /// What it held when the change landed.
    pub landed_snapshot: Option<TreeId>,
    /// Commits that its files hold beyond the base, and that the target has dropped.
    pub dropped: Vec<CommitId>,
    /// Those of the user's commits that its HEAD no longer has.
    pub commit_messages: Vec<String>,
    /// Paths that merges left to resolve.
    pub conflicts: Vec<Conflict>,
    /// Those that were written since a builder last finished a turn.
    pub unseen_conflicts: BTreeSet<String>,
    /// The branch that was merged last, if that was not the target.
    pub merged_from: Option<RemoteBranch>,
}

impl Workspace {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::WorktreeMade => {
                self.has_worktree = true;
                // One that is made again has nothing that setup wrote.
                self.prepared = false;
                self.setups.clear();
            }
            Event::Furnished { paths, private } => {
                self.supplied.extend_from_slice(paths);
                self.private_files.extend_from_slice(private);
            }
            Event::SetupWrote { before, after } => self.setups.push((before.clone(), after.clone())),
            Event::SyncStarted(sync) => self.merged_from.clone_from(&sync.from),
            Event::Prepared => self.prepared = true,
            Event::Forked(fork) => self.conflicts.clone_from(&fork.conflicts),
            Event::Based { dropped, .. } => self.dropped.clone_from(dropped),
            Event::CommitMessagesKept { messages } => self.commit_messages.clone_from(messages),
            Event::SnapshotTaken(snapshot) => {
                self.recent_snapshots.push(snapshot.commit.clone());
                self.snapshot = Some(snapshot.clone());
            }
            Event::Landed(_) => self.landed_snapshot = self.snapshot.as_ref().map(|snapshot| snapshot.tree.clone()),
            Event::WorktreeFreed | Event::ChangeRemoved | Event::BuilderAssigned { .. } => self.has_worktree = false,
            _ => {}
        }
    }

    pub(super) fn take_in_merge(&mut self, conflicts: Vec<Conflict>) {
        self.dropped.clear();
        self.recent_snapshots.clear();
        self.unseen_conflicts.extend(conflicts.iter().map(|conflict| conflict.path.clone()));
        self.conflicts.extend(conflicts);
    }
}
