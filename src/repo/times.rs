//! Setting the times of a checkout's files, by which build tools tell what has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::Index;

use super::checkout::stamp_after;
use super::delta::{Delta, SUBMODULE, SYMLINK};
use super::stat_cache::{StatCache, entry};
use super::{Repo, as_path, shown};
use crate::Result;
use crate::model::{CommitId, TreeId};
use crate::os::{Kind, SafeDir};

impl Repo {
    pub fn changed_files(&self, commit: &CommitId, tree: &TreeId) -> Result<Vec<PathBuf>> {
        let deltas = self.deltas(Some(&self.tree(commit)?), &self.tree(tree)?)?;
        Ok(deltas.iter().map(|delta| as_path(&delta.path).to_owned()).collect())
    }

    /// The paths that a build of `commit` must look at anew for `tree`. A directory stands for all that is in it.
    pub fn changed_on_disk(&self, commit: &CommitId, tree: &TreeId) -> Result<Vec<PathBuf>> {
        let tree = self.tree(tree)?;
        let reach = |Delta { path, old, new }: &Delta| {
            let path = PathBuf::from(shown(path));
            // A link shows the time of what it leads to, and attributes change other files' content.
            if new.is_some_and(|side| side.mode == SYMLINK) || path.ends_with(".gitattributes") {
                return PathBuf::new();
            }
            if old.map(|side| side.mode) == new.map(|side| side.mode) {
                return path;
            }
            // No tool has a record of a file that was not there, though it may change how the others are built.
            let is_package = |dir: &&Path| tree.get_path(&dir.join("Cargo.toml")).is_ok();
            path.ancestors().skip(1).find(is_package).map(Path::to_owned).unwrap_or_default()
        };
        Ok(self.deltas(Some(&self.tree(commit)?), &tree)?.iter().map(reach).collect())
    }

    /// Gives each tracked file and directory that is in `dir` its time, and keeps `stat_cache` true.
    pub fn set_times(&self, dir: &Path, stat_cache: &Path, time_of: impl Fn(&Path) -> SystemTime) -> Result<()> {
        let safe_dir = SafeDir::open(dir)?;
        let mut index = Index::open_ext(stat_cache, self.git.object_format())?;
        let cache = StatCache::read(stat_cache, self.git.object_format())?;
        let mut dirs = BTreeSet::new();
        let mut newest = (0, 0);
        for file in cache.all() {
            let path = as_path(cache.path(file)).to_owned();
            match safe_dir.status(&path)? {
                Some(status) if matches!(status.kind, Kind::File { .. }) => {
                    safe_dir.file(&path)?.set_modified(time_of(&path))?;
                    let now = safe_dir.status(&path)?.filter(|_| cache.is_untouched(file, status));
                    newest = now.map_or(newest, |now| now.changed.max(newest));
                    index.add(&entry(cache.path(file).to_owned(), cache.side(file)?, now))?;
                }
                Some(status) if status.kind == Kind::Directory && cache.mode(file) == SUBMODULE => {
                    let inside = walkdir::WalkDir::new(dir.join(&path)).into_iter().flatten();
                    for entry in inside.filter(|it| it.file_type().is_file() || it.file_type().is_dir()) {
                        std::fs::File::open(entry.path())?.set_modified(time_of(&path))?;
                    }
                }
                _ => continue,
            }
            // The way to it is all directories, or it would have had no status.
            dirs.extend(path.ancestors().skip(1).map(Path::to_owned));
        }
        for path in &dirs {
            std::fs::File::open(dir.join(path))?.set_modified(time_of(path))?;
        }
        index.write_tree_to(&self.git)?;
        index.write()?;
        stamp_after(stat_cache, newest)
    }
}
