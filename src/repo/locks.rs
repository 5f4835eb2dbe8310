//! Git's own locks, held for longer than one of its commands.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Repo;
use crate::model::CommitId;
use crate::os::{Dialogue, copy_missing};
use crate::{Context, Result, refuse};

/// An editor holds git's locks for far less, and is no git process.
pub const BRIEF_HOLD: Duration = Duration::from_secs(1);
/// Git does not otherwise wait for a ref or an index to reach the disk.
pub const DURABLY: [&str; 2] = ["-c", "core.fsync=all"];
/// In our `index.lock`, so that one that a kill has left is known for ours.
const MARK: &str = "supervisor is landing a change. If it has crashed, `supervisor launch --no-tmux` finishes that.\n";

/// While it lives, the user's git can neither stage, commit nor switch in the checkout.
pub struct IndexLock {
    index: PathBuf,
}

impl IndexLock {
    /// Only for the one who has the turn to move the checkout's branch.
    pub fn take(checkout: &Repo) -> Result<Self> {
        let index = checkout.git.path().join("index");
        let path = index.with_added_extension("lock");
        if fs::read(&path).is_ok_and(|content| content == MARK.as_bytes()) {
            fs::remove_file(&path)?;
        }
        wait_for_release(&path);
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let path = path.display();
                refuse!(
                    "git is at work in the checkout, and holds {path}",
                    "Let it finish, or if none runs remove that file. Then land again. Nothing has moved."
                );
            }
            file => file.cannot(format_args!("make {}", path.display()))?,
        };
        let lock = Self { index };
        file.write_all(MARK.as_bytes()).cannot(format_args!("write {}", path.display()))?;
        lock.discard_draft();
        Ok(lock)
    }

    /// A copy of the index, for git to work on.
    pub fn draft(&self) -> Result<PathBuf> {
        copy_missing(&self.index, &self.draft_path()).cannot("copy the index")?;
        Ok(self.draft_path())
    }

    pub fn publish_draft(&self) -> Result<()> {
        fs::rename(self.draft_path(), &self.index).cannot(format_args!("write {}", self.index.display()))
    }

    pub fn discard_draft(&self) {
        let _ = fs::remove_file(self.draft_path().with_added_extension("lock"));
        let _ = fs::remove_file(self.draft_path());
    }

    fn draft_path(&self) -> PathBuf {
        self.index.with_added_extension("landing")
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        self.discard_draft();
        let _ = fs::remove_file(self.index.with_added_extension("lock"));
    }
}

/// Gives the holder of the lock file at `path` a moment to finish.
pub fn wait_for_release(path: &Path) {
    let started = Instant::now();
    while path.exists() && started.elapsed() < BRIEF_HOLD {
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A move of a branch that is ready to be made. Git holds the branch's lock, and that of a HEAD that is on it.
pub struct RefTransaction(Dialogue);

impl RefTransaction {
    /// Fails unless `branch` is at `from`, or without one does not exist.
    pub fn prepare(repo: &Repo, branch: &str, from: Option<&CommitId>, to: &CommitId) -> Result<Self> {
        let command = match from {
            Some(from) => format!("update refs/heads/{branch} {to} {from}"),
            None => format!("create refs/heads/{branch} {to}"),
        };
        let mut git = repo.cli()?.args(DURABLY).args(["update-ref", "-m", "supervisor land", "--stdin"]).dialogue()?;
        git.ask(&format!("start\n{command}\nprepare\n"), "prepare: ok").cannot(format_args!("move {branch}"))?;
        Ok(Self(git))
    }

    pub fn commit(mut self) -> Result<()> {
        self.0.ask("commit\n", "commit: ok").cannot("move the branch")?;
        self.0.finish()
    }
}
