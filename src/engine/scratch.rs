//! Throwaway directories and checkouts.

use std::path::{Path, PathBuf};

use crate::model::{CommitId, Diff};
use crate::process::{Room, remove_tree};
use crate::project::Project;
use crate::{Context, Result};

pub struct Scratch(PathBuf);

impl Scratch {
    pub fn parent(project: &Project) -> PathBuf {
        project.state_dir().join("scratch")
    }

    pub fn new(project: &Project) -> Result<Self> {
        let parent = Self::parent(project);
        let dir = std::fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent));
        Ok(Self(dir.cannot(format_args!("make a directory in {}", parent.display()))?.keep()))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What is left goes when the next supervisor starts.
        let _ = remove_tree(&self.0);
    }
}

/// A fresh checkout of a candidate, with a home and a git directory of its own.
pub struct Checkout {
    pub room: Room,
    commit: CommitId,
    onto: CommitId,
    scratch: Scratch,
}

impl Checkout {
    pub fn of(project: &Project, onto: &CommitId, diff: &Diff) -> Result<Self> {
        Self::at(project, project.repo()?.draft_commit(&diff.tree, onto, "The change")?, onto.clone())
    }

    /// Of `commit`, under the git attributes of `onto`.
    pub fn at(project: &Project, commit: CommitId, onto: CommitId) -> Result<Self> {
        let (repo, scratch) = (project.repo()?, Scratch::new(project)?);
        let room = Room::within(scratch.dir());
        let checkout = Self { room, commit, onto, scratch };
        let Self { room, commit, onto, .. } = &checkout;
        repo.check_out(commit, onto, &room.work, &checkout.stat_cache())?;
        repo.make_private_git(room, commit, &checkout.stat_cache())?;
        std::fs::write(room.work.join(".git"), format!("gitdir: ../{}\n", Room::GIT))?;
        Ok(checkout)
    }

    fn stat_cache(&self) -> PathBuf {
        self.scratch.dir().join("index")
    }

    /// The tracked files that have been changed since.
    pub fn modified(&self, project: &Project) -> Result<Vec<String>> {
        project.repo()?.keeping_nothing()?.modified(&self.room.work, &self.stat_cache(), &self.commit, &self.onto)
    }
}
