//! What only a worktree's index can say: that an ignored file is meant to be in the change, and which files are
//! executable where the disk is not trusted to tell.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use git2::{Index, Tree};

use super::delta::{EXECUTABLE, FILE, Side};
use super::edits::{Edit, side_at};
use super::stat_cache::entry;
use super::{Repo, Worktree};
use crate::Result;
use crate::os::{Kind, SafeDir};
use crate::sandbox::SandboxDirs;

/// The mode of each path.
#[derive(Default)]
pub struct Staged(BTreeMap<Vec<u8>, u32>);

impl Staged {
    /// Whether `path` is staged, as a file or as a directory with something that is.
    pub fn reaches(&self, path: &[u8], kind: Kind) -> bool {
        if kind != Kind::Directory {
            return self.0.contains_key(path);
        }
        let prefix = [path, b"/"].concat();
        self.0.range(prefix.clone()..).next().is_some_and(|(first, _)| first.starts_with(&prefix))
    }
}

impl Repo {
    /// The user's index for a hand-made change, and otherwise the builder's. One that cannot be read says nothing.
    pub(super) fn staged_in(&self, worktree: &Worktree) -> Result<Staged> {
        let scratch = tempfile::tempdir()?;
        let git = if worktree.by_hand {
            let Some(admin) = self.admin_dir(worktree)? else { return Ok(Staged::default()) };
            self.cli()?.var("GIT_DIR", admin)
        } else {
            // A copy, since our git must go nowhere near the builder's directory.
            const LARGEST: u64 = 1 << 30;
            let index =
                SafeDir::open(&worktree.dirs().part(SandboxDirs::GIT)).and_then(|git| git.file(Path::new("index")));
            let Ok(index) = index else { return Ok(Staged::default()) };
            let copy = scratch.path().join("index");
            std::io::copy(&mut std::io::Read::take(index, LARGEST), &mut File::create(&copy)?)?;
            self.cli()?.var("GIT_INDEX_FILE", copy)
        };
        let listing =
            git.args(["-c", "core.sparseCheckout=false", "ls-files", "--stage", "-z"]).run_allowing(&[0, 128])?;
        let parse = |line: &[u8]| {
            let mode = u32::from_str_radix(str::from_utf8(line.get(..6)?).ok()?, 8).ok()?;
            Some((line[line.iter().position(|&byte| byte == b'\t')? + 1..].to_vec(), mode))
        };
        Ok(Staged(listing.split(|&byte| byte == 0).filter_map(parse).collect()))
    }

    /// Whether the index may have a mode that the files do not show.
    pub(super) fn may_have_staged_modes(&self, worktree: &Worktree) -> bool {
        self.flag("core.filemode") == Some(false) || !worktree.by_hand && Self::has_private_objects(&worktree.dirs())
    }

    /// The edits that give the files of `tree` the modes that were staged for them since `base`.
    pub(super) fn staged_modes(&self, staged: &Staged, base: &Tree, tree: &Tree) -> Result<Vec<Edit>> {
        let trusts_disk = self.flag("core.filemode") != Some(false);
        let mut edits = Vec::new();
        for (path, &mode) in staged.0.iter().filter(|(_, mode)| **mode == EXECUTABLE || **mode == FILE && !trusts_disk)
        {
            let Some(side) = side_at(tree, path).filter(|side| matches!(side.mode, FILE | EXECUTABLE)) else {
                continue;
            };
            if side.mode != mode && side_at(base, path).is_none_or(|before| before.mode != mode) {
                edits.push((path.clone(), Some(Side { mode, ..side })));
            }
        }
        Ok(edits)
    }

    /// After its files were made those of `tree`, stages in `index` what a snapshot would otherwise leave out.
    pub(super) fn stage_what_files_lack(&self, worktree: &Worktree, tree: &Tree, index: &Path) -> Result<()> {
        let seen = self.snapshot(&Worktree { setups: Vec::new(), ..worktree.clone() })?.tree;
        let mut lacking = self.deltas(Some(&self.tree(seen)?), tree)?;
        lacking.retain(|delta| delta.new.is_some_and(|new| delta.old.is_none_or(|old| old.id == new.id)));
        if lacking.is_empty() {
            return Ok(());
        }
        let mut index = Index::open_ext(index, self.git.object_format())?;
        for (path, side) in lacking.into_iter().filter_map(|delta| Some((delta.path, delta.new?))) {
            index.add(&entry(path, side, None))?;
        }
        Ok(index.write()?)
    }
}
