//! Free names and directories for new changes.

use std::path::PathBuf;

use super::LockedStore;
use crate::model::*;
use crate::project::Project;
use crate::{Result, refuse};

impl LockedStore<'_> {
    pub fn is_free(&self, name: &ChangeName) -> bool {
        self.claim_on(name).is_none() && matches!(self.journal().stream_of(name), Ok(None))
    }

    pub fn check_free(&self, name: &ChangeName) -> Result<()> {
        if !self.is_free(name) {
            refuse!(
                "there is already a change called `{name}`",
                "Choose another name, or free this one with `supervisor change rm {name}`."
            );
        }
        Ok(())
    }

    /// A worktree and a private directory that no change has, or has left behind.
    pub fn place_for(&self, project: &Project, name: &ChangeName) -> (PathBuf, PathBuf) {
        let [worktrees, private] = ["worktrees", "private"].map(|dir| project.state_dir().join(dir));
        // No name has this mark, so a numbered place cannot be another change's.
        let slots = (1..).map(|number| if number == 1 { name.to_string() } else { format!("{name}+{number}") });
        let mut places = slots.map(|slot| (worktrees.join(&slot), private.join(&slot)));
        places.find(|(worktree, private)| !worktree.exists() && !private.exists()).unwrap_or_default()
    }
}
