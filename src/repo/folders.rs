//! The files under a directory of a commit, as a checkout would show them.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Tree};

use super::{MOST_LINKS, Repo, as_path, delta, without_dots};
use crate::Result;
use crate::model::CommitId;

impl Repo {
    /// The first `most` entries, shallow ones first: each file's path within `dir`, and the path that it really has.
    /// Links are followed while they stay in the repository.
    pub fn files_under(&self, commit: &CommitId, dir: &str, most: usize) -> Result<Vec<(String, PathBuf)>> {
        let find = || self.stored_files_under(commit, dir, most);
        find().or_else(|_| self.fetch_missing(commit).and_then(|()| find()))
    }

    fn stored_files_under(&self, commit: &CommitId, dir: &str, most: usize) -> Result<Vec<(String, PathBuf)>> {
        let root = self.tree(commit)?;
        let mut files = Vec::new();
        let mut pending = VecDeque::from([(PathBuf::new(), PathBuf::from(dir))]);
        for _ in 0..most {
            let Some((within, path)) = pending.pop_front() else { break };
            let Some(real) = self.without_links(&root, &path) else { continue };
            let Ok(entry) = root.get_path(&real) else { continue };
            match entry.kind() {
                Some(ObjectType::Blob) => files.extend(within.to_str().map(|within| (within.to_owned(), real))),
                Some(ObjectType::Tree) => {
                    for child in &self.git.find_tree(entry.id())? {
                        let name = as_path(child.name_bytes());
                        pending.push_back((within.join(name), real.join(name)));
                    }
                }
                _ => {}
            }
        }
        Ok(files)
    }

    fn without_links(&self, root: &Tree, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            path = without_dots(&path)?;
            let link = path.ancestors().find_map(|place| {
                let entry = root.get_path(place).ok()?;
                (entry.filemode() as u32 == delta::SYMLINK).then_some((place, entry))
            });
            let Some((place, entry)) = link else { return Some(path) };
            let destination = self.git.find_blob(entry.id()).ok()?;
            path = place.with_file_name("").join(as_path(destination.content())).join(path.strip_prefix(place).ok()?);
        }
        None
    }
}
