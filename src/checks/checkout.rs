//! Throwaway directories and checkouts.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cache::store::Layer;
use super::cache::times::Times;
use crate::model::CommitId;
use crate::os::{SafeDir, remove_tree};
use crate::project::Project;
use crate::repo::{Repo, Upper};
use crate::sandbox::SandboxDirs;
use crate::{Context, Result};

pub struct Scratch(PathBuf);

impl Scratch {
    pub fn parent(project: &Project) -> PathBuf {
        project.state_dir().join("scratch")
    }

    pub fn new(project: &Project) -> Result<Self> {
        let parent = project.make_state_dir().map(|_| Self::parent(project))?;
        let dir = fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent));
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
    pub dirs: SandboxDirs,
    commit: CommitId,
    onto: CommitId,
    /// Absent when its own directory has every file.
    layers: Option<(Layer<BaseCheckout>, Upper)>,
    scratch: Scratch,
}

impl Checkout {
    /// Of `commit`, under the git attributes of `onto`.
    pub fn at(project: &Project, commit: CommitId, onto: CommitId) -> Result<Self> {
        let repo = project.repo()?;
        let scratch = Scratch::new(project)?;
        let dirs = SandboxDirs::within(scratch.dir());
        let stat_cache = scratch.dir().join(STAT_CACHE);
        repo.check_out(&commit, &onto, &dirs.work, &stat_cache)?;
        repo.fill_submodules(&commit, &dirs.work, &stat_cache)?;
        Self { dirs, commit, onto, layers: None, scratch }.with_git(&repo)
    }

    /// The same to a sandbox, though only `upper` is written.
    pub fn over(
        repo: &Repo,
        scratch: Scratch,
        shared: Layer<BaseCheckout>,
        upper: Upper,
        commit: CommitId,
        onto: CommitId,
    ) -> Result<Self> {
        let dirs = SandboxDirs { layers: vec![shared.dir.clone()], ..SandboxDirs::within(scratch.dir()) };
        let stat_cache = scratch.dir().join(STAT_CACHE);
        fs::copy(shared.dir.join(STAT_CACHE), &stat_cache)?;
        repo.check_out_upper(&upper, &onto, &dirs.work, &stat_cache)?;
        Self { dirs, commit, onto, layers: Some((shared, upper)), scratch }.with_git(repo)
    }

    pub(super) fn with_git(mut self, repo: &Repo) -> Result<Self> {
        self.dirs.commits = vec![self.commit.clone()];
        repo.make_private_git(&self.dirs, &self.commit, &self.stat_cache())?;
        let pointer = format!("gitdir: ../{}\n", SandboxDirs::GIT);
        SafeDir::open(&self.dirs.work)?.replace(Path::new(".git"), pointer.as_bytes())?;
        Ok(self)
    }

    /// Whether a failure with this `log` may be the overlay's doing, which cannot rename a directory from below.
    pub fn may_have_caused(&self, log: &str) -> bool {
        self.layers.is_some() && ["EXDEV", "ross-device link"].iter().any(|sign| log.contains(sign))
    }

    fn stat_cache(&self) -> PathBuf {
        self.scratch.dir().join(STAT_CACHE)
    }

    pub fn set_times(&self, project: &Project, times: &Times) -> Result<()> {
        project.repo()?.set_times(&self.dirs.work, &self.stat_cache(), |path| times.of(path))
    }

    /// The tracked files that have been changed since.
    pub fn modified(&self, project: &Project) -> Result<Vec<String>> {
        let repo = project.repo()?.keeping_nothing()?;
        let upper = self.layers.as_ref().map(|(_, upper)| upper);
        repo.modified(&self.dirs.work, upper, &self.stat_cache(), &self.commit, &self.onto)
    }

    /// Moves `paths` of the checkout, and whole `parts` of its sandbox, to the same places in `layer`.
    pub fn move_out(&self, paths: &[PathBuf], parts: &[&str], layer: &Path) -> Result<()> {
        let work = SafeDir::open(&self.dirs.work)?;
        fs::create_dir_all(layer)?;
        for (path, place) in paths.iter().map(|path| (path, layer.join(SandboxDirs::WORK).join(path))) {
            let _ = work.unlock(path); // Only a directory needs it.
            fs::create_dir_all(place.with_file_name("")).and_then(|()| work.move_out(path, &place))?;
        }
        let mut parts = parts.iter().filter(|part| self.dirs.part(part).exists());
        Ok(parts.try_for_each(|part| fs::rename(self.dirs.part(part), layer.join(part)))?)
    }
}

/// The paths in a directory at one moment, each with whether it is a directory too.
pub struct FileListing(BTreeMap<PathBuf, bool>);

impl FileListing {
    pub fn of(dir: &Path) -> Result<Self> {
        let describe =
            |entry: walkdir::DirEntry| Ok((entry.path().strip_prefix(dir)?.to_owned(), entry.file_type().is_dir()));
        walkdir::WalkDir::new(dir).into_iter().map(|entry| describe(entry?)).collect::<Result<_>>().map(Self)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    pub fn dirs(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|(_, is_dir)| **is_dir).map(|(path, _)| path)
    }

    /// The outermost paths that `dir` has gained since.
    pub fn additions(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let safe_dir = SafeDir::open(dir)?;
        let within = |dir: &PathBuf| {
            let entries = safe_dir.list(dir).unwrap_or_default().into_iter();
            entries.map(|(name, _)| dir.join(OsStr::from_bytes(&name))).collect::<Vec<_>>()
        };
        Ok(self.dirs().flat_map(within).filter(|path| !self.0.contains_key(path)).collect())
    }
}

pub const STAT_CACHE: &str = "index";

#[derive(Serialize, Deserialize)]
pub struct BaseCheckout {
    pub commit: CommitId,
    #[serde(default)]
    pub files: u64,
    /// Those of the build output that it goes with.
    pub times: Option<Times>,
    /// Each check has these written anew.
    pub filtered: HashSet<String>,
}
