//! A checkout in two layers: a shared one of some commit, and over it only what a tree has otherwise.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use git2::Index;

use super::blobs::ATTRIBUTES;
use super::checkout::stamp_after;
use super::delta::{DIRECTORY, Delta, SUBMODULE, Side};
use super::edits::{dirs_above, side_at};
use super::stat_cache::{StatCache, entry};
use super::{Repo, as_path};
use crate::Result;
use crate::model::{CommitId, Hash};
use crate::os::{Kind, SafeDir, white_out};

/// What the upper layer must hold.
pub struct Upper {
    written: BTreeMap<Vec<u8>, Side>,
    deleted: Vec<Vec<u8>>,
    /// The outermost paths that only the lower layer has.
    hidden: Vec<PathBuf>,
}

impl Upper {
    /// The paths at which nothing shows from below.
    pub fn covered(&self) -> impl Iterator<Item = &Path> {
        self.deleted.iter().map(|path| as_path(path)).chain(self.hidden.iter().map(PathBuf::as_path))
    }

    /// Which of the files in `cache` cannot come from the lower layer, now that a sandbox has had the upper in `dir`.
    pub(super) fn answers_for(&self, dir: &SafeDir, cache: &StatCache) -> Vec<usize> {
        let mut files: Vec<_> = self.written.keys().filter_map(|path| cache.find(path, cache.all())).collect();
        let mut pending = vec![Vec::new()];
        while let Some(prefix) = pending.pop() {
            let place = as_path(&prefix);
            let inside = cache.under(&prefix);
            let mut note = |name: &[u8], kind| {
                let path = [&prefix[..], name].concat();
                files.extend(cache.find(&path, inside.clone()));
                match cache.within(&path) {
                    within if kind != Kind::Directory || within.is_empty() => files.extend(within),
                    _ => pending.push([&path[..], b"/"].concat()),
                }
            };
            if !dir.shows_lower_layers(place) || dir.scan(place, |name, status| note(name, status.kind)).is_err() {
                files.extend(inside);
            }
        }
        files
    }
}

fn is_attributes(path: &[u8]) -> bool {
    as_path(path).ends_with(ATTRIBUTES)
}

impl Repo {
    /// Stands for all that decides, apart from a commit's own attributes, how git writes out its files.
    pub fn conversions(&self) -> Result<Hash> {
        let bears = |name: &str| ["core.", "filter.", "lfs."].iter().any(|section| name.starts_with(section));
        let settings: BTreeMap<_, _> = self.settings()?.iter().filter(|(name, _)| bears(name)).collect();
        Ok(Hash::of(format!("{settings:?} {:?}", self.outer_attributes().map(|file| fs::read(file).ok()))))
    }

    /// Counts no further than it must.
    pub fn has_more_files_than(&self, most: usize, commit: &CommitId) -> Result<bool> {
        let mut pending = vec![self.tree(commit)?.id()];
        let mut count = 0;
        while let Some(id) = pending.pop().filter(|_| count <= most) {
            for entry in &self.git.find_tree(id)? {
                if entry.filemode() as u32 == DIRECTORY { pending.push(entry.id()) } else { count += 1 }
            }
        }
        Ok(count > most)
    }

    /// Whether a checkout of `commit` would have anything at `path`, or a file on the way to it.
    pub fn occupies(&self, commit: &CommitId, path: &Path) -> Result<bool> {
        let tree = self.tree(commit)?;
        let path = path.as_os_str().as_encoded_bytes();
        let is_file = |dir| side_at(&tree, dir).is_some_and(|side| side.mode != DIRECTORY);
        Ok(side_at(&tree, path).is_some() || dirs_above(path).any(is_file))
    }

    /// How many files differ, unless attributes or submodules do, which bear on files that do not.
    pub fn distance(&self, from: &CommitId, to: &CommitId) -> Result<Option<usize>> {
        let deltas = self.deltas(Some(&self.tree(from)?), &self.tree(to)?)?;
        let reaches_further = |Delta { path, old, new }: &Delta| {
            is_attributes(path) || [old, new].into_iter().flatten().any(|side| side.mode == SUBMODULE)
        };
        Ok((!deltas.iter().any(reaches_further)).then_some(deltas.len()))
    }

    /// What makes a checkout of `lower` one of `commit`. It has copies of its own of the files that `is_stale` names.
    pub fn upper(
        &self,
        lower: &CommitId,
        commit: &CommitId,
        is_stale: Option<impl Fn(&Path) -> bool>,
    ) -> Result<Upper> {
        let tree = self.tree(commit)?;
        let mut upper = Upper { written: BTreeMap::new(), deleted: Vec::new(), hidden: Vec::new() };
        for Delta { path, new, .. } in self.deltas(Some(&self.tree(lower)?), &tree)? {
            if let Some(side) = new {
                upper.written.insert(path, side);
                continue;
            }
            let is_no_dir = |step: &&[u8]| side_at(&tree, step).is_none_or(|side| side.mode != DIRECTORY);
            let end = dirs_above(&path).find(is_no_dir).unwrap_or(&path);
            upper.hidden.extend(side_at(&tree, end).is_none().then(|| as_path(end).to_owned()));
            upper.deleted.push(path);
        }
        upper.hidden.dedup();
        if let Some(is_stale) = is_stale {
            let stale = self.deltas(None, &tree)?.into_iter().filter(|it| is_stale(as_path(&it.path)));
            upper.written.extend(stale.filter_map(|it| Some((it.path, it.new?))));
        }
        Ok(upper)
    }

    /// Fills `dir`. `stat_cache` comes as a copy of the lower layer's, and is left true of the two together.
    pub fn check_out_upper(&self, upper: &Upper, attributes: &CommitId, dir: &Path, stat_cache: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        let mut index = Index::open_ext(stat_cache, self.git.object_format())?;
        for path in &upper.deleted {
            index.remove(as_path(path), 0)?;
        }
        for path in &upper.hidden {
            white_out(&dir.join(path))?;
        }
        let written = Vec::from_iter(upper.written.clone());
        if self.need_no_git(&written, attributes)? {
            self.write_blobs(&written, dir)?;
        } else if !written.is_empty() {
            let few = stat_cache.with_extension("upper");
            let mut own = Index::open_ext(&few, self.git.object_format())?;
            // This refuses a name that git does not allow, at which looking for rules would panic.
            for (path, side) in &upper.written {
                own.add(&entry(path.clone(), *side, None))?;
            }
            // Before 2.41, git takes the attributes from the index.
            let rules = upper.written.keys().flat_map(|path| as_path(path).ancestors().skip(1));
            for it in rules.filter_map(|dir| index.get_path(&dir.join(ATTRIBUTES), 0)) {
                own.add(&it)?;
            }
            own.write()?;
            self.write_files(&few, attributes, dir, Some(super::nul_separated(upper.written.keys())))?;
        }
        let newest = self.stamp(&mut index, written, dir)?;
        index.write()?;
        stamp_after(stat_cache, newest)
    }
}
