//! Reading commits that exist, in any clone, without running git or storing anything.

use std::path::Path;

use git2::{ErrorCode, Repository, RepositoryOpenFlags};

use super::{Repo, shown};
use crate::model::{CommitId, StoredCommit, TreeId};
use crate::{Problem, Result};

impl Repo {
    /// The repository around `dir`, which may be bare. It has none of the caller's environment, not even a home.
    pub fn for_reading(dir: &Path) -> Result<Self> {
        let git = Repository::open_ext(dir, RepositoryOpenFlags::CROSS_FS, [""; 0]).map_err(|error| {
            let cause = format!("cannot open a repository at {}: {}", dir.display(), error.message());
            Problem::new(cause, "Run this inside a clone that you own, or name one with --root.")
        })?;
        Self::reading(git, dir)
    }

    /// Its objects alone, so that no graft or shallow boundary changes a commit's parents, and no local setting a
    /// merge. git2 never follows replace refs.
    pub fn objects_only(&self) -> Result<Self> {
        let another = Repository::open_bare(self.git.commondir())?;
        Self::reading(Repository::from_odb(another.odb()?)?, &self.root)?.keeping_nothing()
    }

    fn reading(git: Repository, root: &Path) -> Result<Self> {
        let env = Default::default();
        Ok(Self { git: git.into(), root: root.to_owned(), env, settings: Default::default(), scratch_objects: None })
    }

    pub fn is_shallow(&self) -> bool {
        self.git.is_shallow()
    }

    pub fn has_object(&self, id: &str) -> bool {
        self.oid(id).is_ok_and(|id| self.git.odb().is_ok_and(|odb| odb.exists(id)))
    }

    /// Where the branches of all remotes were last seen.
    pub fn remote_tips(&self) -> Result<Vec<CommitId>> {
        let tips = self.git.references_glob("refs/remotes/*")?.filter_map(|it| it.ok()?.target());
        Ok(tips.map(CommitId::new).collect())
    }

    /// Nothing if the clone lacks it.
    pub fn stored_commit(&self, id: &CommitId) -> Result<Option<StoredCommit>> {
        match self.git.find_commit(self.oid(id)?) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
            Ok(commit) => Ok(Some(StoredCommit {
                id: id.clone(),
                tree: TreeId::new(commit.tree_id()),
                parents: commit.parent_ids().map(CommitId::new).collect(),
                time: commit.time().seconds(),
                headers: shown(commit.raw_header_bytes()),
                message: shown(commit.message_raw_bytes()),
            })),
        }
    }

    /// Like [`Self::file_at`], but it never fetches.
    pub fn file_at_hand(&self, commit: &CommitId, path: &str) -> Result<Option<Vec<u8>>> {
        self.stored_file_at(commit, Path::new(path))
    }

    /// What merging `others` into `first` gives, one after another, or nothing if there is a conflict.
    pub fn clean_merge(&self, first: &CommitId, others: &[CommitId]) -> Result<Option<TreeId>> {
        let author = git2::Signature::now("supervisor", "supervisor@localhost")?;
        let mut merged = self.git.find_commit(self.oid(first)?)?;
        for other in others {
            let other = self.git.find_commit(self.oid(other)?)?;
            let mut index = self.git.merge_commits(&merged, &other, None)?;
            if index.has_conflicts() {
                return Ok(None);
            }
            let tree = self.git.find_tree(index.write_tree_to(&self.git)?)?;
            merged = self.git.find_commit(self.git.commit(None, &author, &author, "", &tree, &[&merged, &other])?)?;
        }
        Ok(Some(TreeId::new(merged.tree_id())))
    }
}
