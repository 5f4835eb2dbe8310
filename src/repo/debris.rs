//! What a kill or a power cut leaves in git's way: locks that nobody holds, and files that lack their content.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{ErrorClass, Index};

use super::locks::BRIEF_HOLD;
use super::{Repo, Worktree, as_path};
use crate::model::Landing;
use crate::os::{CommandFailure, Kind, SafeDir, is_git_running_in};
use crate::sandbox::SandboxDirs;
use crate::{Context, Result};

impl Repo {
    /// Removes the torn objects, and our own torn or locked refs, among those written `since`.
    /// Git would take an empty object file for the object, and never write it again.
    pub fn clear_debris(&self, since: SystemTime) -> Result<()> {
        let common = self.common_dir()?;
        let objects = self.git.odb()?;
        let recent = |dir: &str| {
            let files = walkdir::WalkDir::new(common.join(dir)).into_iter().flatten().map(|it| it.path().to_owned());
            files.filter(|path| path.is_file() && modified(path).is_some_and(|at| at >= since))
        };
        let is_torn = |path: &PathBuf| {
            let name = path.strip_prefix(common.join("objects")).ok().and_then(Path::to_str).unwrap_or_default();
            let Some(id) = name.split_once('/').and_then(|(start, rest)| self.oid([start, rest].concat()).ok()) else {
                return false;
            };
            let is_spoilt = |error: git2::Error| !matches!(error.class(), ErrorClass::Os | ErrorClass::NoMemory);
            path.metadata().is_ok_and(|it| it.len() == 0) || objects.read(id).is_err_and(is_spoilt)
        };
        let torn: Vec<_> = recent("objects").filter(is_torn).collect();
        for path in &torn {
            remove(path)?;
        }

        // A ref may be all that keeps some work, so no other trouble of git's counts against it.
        let lacks_objects = |id: &str| {
            let git =
                self.cli()?.var("LC_ALL", "C").args(["rev-list", "--quiet", "--objects", id, "--not", "--branches"]);
            let signs = ["missing", "bad ", "corrupt", "Could not read", "unable to read"];
            let has_sign = |failure: &CommandFailure| signs.iter().any(|sign| failure.stderr.contains(sign));
            match git.run() {
                Ok(_) => Ok(false),
                Err(problem) if CommandFailure::behind(&problem).is_some_and(has_sign) => Ok(true),
                Err(problem) => Err(problem),
            }
        };
        for path in recent("refs/supervisor").chain(recent("refs/supervisor-history")) {
            let content = fs::read(&path)?;
            let id = String::from_utf8_lossy(content.trim_ascii_end());
            let is_whole = path.extension().is_none_or(|it| it != "lock")
                && self.oid(&id).is_ok_and(|id| objects.exists(id))
                && (torn.is_empty() || !lacks_objects(&id)?);
            if !is_whole {
                remove(&path)?;
            }
        }
        Ok(())
    }

    /// For a worktree in which nothing runs.
    pub fn clear_debris_of(&self, worktree: &Worktree, with_gits_locks: bool) -> Result<()> {
        let cache = worktree.stat_cache();
        remove(&cache.with_added_extension("lock"))?;
        if Index::open_ext(&cache, self.git.object_format()).is_err() {
            remove(&cache)?;
            self.write_index(&worktree.base, &cache)?;
        }
        if let Some(admin) = self.admin_dir(worktree)?.filter(|_| with_gits_locks) {
            self.clear_locks([admin.join("HEAD.lock"), admin.join("index.lock")], Some(&worktree.dir))?;
        }
        let Ok(builders) = SafeDir::open(&worktree.dirs().part(SandboxDirs::GIT)) else { return Ok(()) };
        for dir in ["", "refs", "refs/heads"].map(Path::new) {
            for (name, status) in builders.list(dir).unwrap_or_default() {
                if name.ends_with(b".lock") && status.kind != Kind::Directory {
                    // The builder can do this too.
                    let _ = builders.remove(&dir.join(as_path(&name)));
                }
            }
        }
        Ok(())
    }

    /// The locks that git takes to move the landing's branch and to have `checkouts` follow.
    pub(super) fn clear_locks_of(&self, landing: &Landing, checkouts: &[Repo]) -> Result<()> {
        let branch = self.common_dir()?.join(format!("refs/heads/{}.lock", landing.branch));
        let own = checkouts.iter().flat_map(|it| ["index.lock", "HEAD.lock"].map(|name| it.git.path().join(name)));
        self.clear_locks(own.chain([branch]), None)
    }

    /// A lock does not say whose it is, so it stays if any git runs in the user's checkouts, or in `also`.
    fn clear_locks(&self, locks: impl IntoIterator<Item = PathBuf>, also: Option<&PathBuf>) -> Result<()> {
        let found: Vec<_> = locks.into_iter().filter_map(|lock| Some((modified(&lock)?, lock))).collect();
        for (made, lock) in found {
            std::thread::sleep(BRIEF_HOLD.saturating_sub(made.elapsed().unwrap_or_default()));
            let dirs: Vec<_> = self.private_dirs()?.into_iter().chain(also.cloned()).collect();
            if !is_git_running_in(&dirs) && modified(&lock) == Some(made) {
                remove(&lock)?;
            }
        }
        Ok(())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|it| it.modified()).ok()
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.cannot(format_args!("remove {}", path.display())),
    }
}
