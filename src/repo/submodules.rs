//! Submodules, as plain files from the user's own copies of them. Nothing is fetched, and they get no `.git`.

use std::path::{Path, PathBuf};

use git2::Oid;

use super::delta::SUBMODULE;
use super::{Repo, as_path, shown};
use crate::model::{CommitId, Hash};
use crate::{Result, refuse};

impl Repo {
    /// The user's copies of the submodule at `path`: in their checkout, or in any worktree's git directory.
    fn copies_of(&self, path: &Path) -> Result<Vec<Repo>> {
        let mut kept = Vec::new();
        // Each lies under its name, which need not be its path.
        let mut pending: Vec<_> = self.admin_dirs()?.map(|admin| admin.join("modules")).collect();
        while let Some(dir) = pending.pop() {
            match dir.join("HEAD").is_file() {
                true => kept.extend(Repo::around(&dir, &self.env).ok().filter(|copy| copy.root.ends_with(path))),
                false => pending.extend(dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())),
            }
        }
        let own = Some(self.root.join(path)).filter(|dir| dir.join(".git").exists());
        Ok(own.and_then(|dir| Repo::around(&dir, &self.env).ok()).into_iter().chain(kept).collect())
    }

    /// A copy that has `commit`. Nothing if the user does without this submodule.
    pub(super) fn submodule(&self, path: &Path, commit: Oid) -> Result<Option<Repo>> {
        let copies = self.copies_of(path)?;
        let path = path.display();
        let are_any = !copies.is_empty();
        match copies.into_iter().find(|copy| copy.git.find_commit(commit).is_ok()) {
            None if are_any => refuse!(
                "your copy of the submodule {path} lacks its commit {commit}",
                "Run `git submodule update --recursive`, or `git -C {path} fetch`, then try again."
            ),
            found => Ok(found),
        }
    }

    fn submodules_at(&self, commit: &CommitId) -> Result<Vec<(Vec<u8>, Oid)>> {
        let tree = self.tree(commit)?;
        if tree.get_name(".gitmodules").is_none() {
            return Ok(Vec::new());
        }
        let link = |delta: super::delta::Delta| Some((delta.path, delta.new.filter(|it| it.mode == SUBMODULE)?.id));
        Ok(self.deltas(None, &tree)?.into_iter().filter_map(link).collect())
    }

    pub fn absent_submodules(&self, commit: &CommitId) -> Result<Vec<String>> {
        let mut paths = self.submodules_at(commit)?;
        paths.retain(|(path, _)| self.copies_of(as_path(path)).is_ok_and(|copies| copies.is_empty()));
        Ok(paths.iter().map(|(path, _)| shown(path)).collect())
    }

    /// Fills each submodule of `commit` that is an empty directory in `dir`, and those within it.
    pub fn fill_submodules(&self, commit: &CommitId, dir: &Path, stat_cache: &Path) -> Result<()> {
        for (path, id) in self.submodules_at(commit)? {
            let path = as_path(&path);
            let commit = CommitId::new(id);
            let is_empty = crate::os::SafeDir::open(dir)?.list(path).is_ok_and(|entries| entries.is_empty());
            if let Some(copy) = self.submodule(path, id)?.filter(|_| is_empty) {
                let dir = dir.join(path);
                let stat_cache = stat_cache_of(&dir, id, stat_cache);
                copy.check_out(&commit, &commit, &dir, &stat_cache)?;
                copy.fill_submodules(&commit, &dir, &stat_cache)?;
            }
        }
        Ok(())
    }
}

/// For the submodule in `dir`, beside that of the checkout around it.
pub(super) fn stat_cache_of(dir: &Path, commit: Oid, outer: &Path) -> PathBuf {
    outer.with_file_name(format!("index-{commit}-{:.12}", Hash::of(dir.as_os_str().as_encoded_bytes())))
}
