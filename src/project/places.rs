//! Whose a change's directories are. A copy of a repository has a copy of its journal, which names the original's.

use super::Project;
use crate::Result;
use crate::model::Change;
use crate::repo::Worktree;

impl Project {
    /// Whether its directories were made for this repository at the path where it is now.
    pub fn has_made_place_of(&self, change: &Change) -> bool {
        let Some(dir) = change.spec.worktree.ancestors().nth(2) else { return false };
        // A machine that shares the repository's folder may have it at the same path, and another home.
        dir.ends_with(self.id()) && (dir.exists() || dir == self.state_dir())
    }

    pub fn owns_place_of(&self, change: &Change) -> Result<bool> {
        Ok(self.has_made_place_of(change) || self.repo()?.is_linked_to(&Worktree::of(change))?)
    }

    /// Whether it had a worktree, and must now go on from its snapshot.
    pub fn has_lost_worktree(&self, change: &Change) -> Result<bool> {
        Ok(change.workspace.has_worktree && !(Worktree::of(change).is_whole() && self.owns_place_of(change)?))
    }
}
