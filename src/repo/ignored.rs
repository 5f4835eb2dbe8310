//! The ignored files in an agent's worktree. No snapshot holds them, so those that may be someone's work are moved
//! to safety before anything would destroy them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Worktree;
use crate::config::{cache_names, manifests, output_dirs};
use crate::os::{Kind, SafeDir};
use crate::{Context, Result, text};

/// A file beside the worktree, as old as the end of its setup.
const SET_UP: &str = "set-up";

impl Worktree {
    /// What is there by now can be made again.
    pub fn note_end_of_setup(&self) -> Result<()> {
        Ok(fs::write(self.private.join(SET_UP), "")?)
    }

    /// Moves out those of the ignored `paths` that may be someone's work. Says so if there were any.
    pub fn rescue(&self, paths: &[String]) -> Result<Option<String>> {
        let set_up = self.private.join(SET_UP).metadata().ok().map(|it| changed(&it));
        let paths: Vec<_> = paths.iter().filter(|path| self.may_be_work(Path::new(path), set_up)).collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let place = self.place_for_rescued()?;
        let dir = SafeDir::open(&self.dir)?;
        for path in paths.iter().map(Path::new) {
            let destination = place.join(path);
            let _ = dir.unlock(path); // Only a directory needs it.
            let moved =
                fs::create_dir_all(destination.with_file_name("")).and_then(|()| dir.move_out(path, &destination));
            moved.cannot(format_args!("move {} to {}", path.display(), place.display()))?;
        }
        Ok(Some(format!(
            "git ignores {}, so it is no part of the change; it is kept in {}",
            text::listed(paths),
            place.display()
        )))
    }

    fn may_be_work(&self, path: &Path, set_up: Option<(i64, i64)>) -> bool {
        let is_output = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let has_tag = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").symlink_metadata().is_ok();
            // `target` is also a common word.
            let is_beside_manifest = || manifests().any(|it| entry.path().with_file_name(it).exists());
            output_dirs().any(|dir| dir == name) && (name != "target" || is_beside_manifest())
                || cache_names().any(|ending| name.ends_with(ending))
                || has_tag()
        };
        let is_new = |entry: walkdir::DirEntry| {
            let Ok(status) = entry.path().symlink_metadata() else { return true };
            let is_changed = set_up.is_none_or(|set_up| changed(&status) > set_up);
            // A directory's own times move with its entries, unless it was moved here whole.
            is_changed && (!status.is_dir() || (status.mtime(), status.mtime_nsec()) < set_up.unwrap_or_default())
        };
        let status = SafeDir::open(&self.dir).and_then(|dir| dir.status(path));
        let entries = walkdir::WalkDir::new(self.dir.join(path)).follow_root_links(false).into_iter();
        status.is_ok_and(|status| status.is_some_and(|it| it.kind != Kind::Special))
            && entries.filter_entry(|entry| !is_output(entry)).flatten().any(is_new)
    }

    fn place_for_rescued(&self) -> Result<PathBuf> {
        let parent = self.dir.ancestors().nth(2).unwrap_or(&self.dir).join(Self::RESCUED);
        let place = parent.join(text::first_free(self.name.as_str(), |name| !parent.join(name).exists()));
        fs::create_dir_all(&place).cannot(format_args!("make {}", place.display()))?;
        Ok(place)
    }
}

/// Unlike the time of writing, no move or copy keeps this.
fn changed(status: &fs::Metadata) -> (i64, i64) {
    (status.ctime(), status.ctime_nsec())
}
