//! The three-way merge, and its conflicts as they are written into a worktree.

use std::collections::BTreeMap;

use git2::{Index, IndexEntry, MergeFileInput, MergeFileOptions};

use super::delta::{Delta, EXECUTABLE, FILE, Side};
use super::edits::{Edit, dirs_above};
use super::stat_cache::entry;
use super::{Repo, as_path, shown};
use crate::Result;
use crate::model::*;

/// Ends the name of a file that had to make way for the other side's directory.
pub const DISPLACED: &str = "~conflict";

pub struct Merge {
    /// Every path that merged cleanly.
    pub clean: TreeId,
    pub unmerged: BTreeMap<Vec<u8>, Sides>,
}

#[derive(Clone, Copy, Default)]
pub struct Sides {
    base: Option<Side>,
    pub target: Option<Side>,
    work: Option<Side>,
}

impl Repo {
    pub(super) fn merge(&self, base: &TreeId, snapshot: &TreeId, onto: &CommitId) -> Result<Merge> {
        self.fetch_missing(onto)?;
        let ancestor = self.tree(base)?;
        let target = self.tree(onto)?;
        let moved = self.deltas(Some(&ancestor), &target)?;
        let worked = self.deltas(Some(&ancestor), &self.tree(snapshot)?)?;
        let mut unmerged = BTreeMap::new();
        if !reaches_into(&moved, &worked) && !reaches_into(&worked, &moved) {
            return Ok(Merge { clean: TreeId::new(self.edited(Some(&target), &new_sides(&worked))?.id()), unmerged });
        }
        // git2 would go through every file, so it gets only those that either side changed.
        let at_stake: Vec<_> = moved.iter().chain(&worked).map(|it| (it.path.clone(), it.old)).collect();
        let few = self.edited(None, &at_stake)?;
        let ours = self.edited(Some(&few), &new_sides(&moved))?;
        let theirs = self.edited(Some(&few), &new_sides(&worked))?;
        let mut index = self.git.merge_trees(&few, &ours, &theirs, None)?;
        for conflict in index.conflicts()? {
            let conflict = conflict?;
            let entries = [conflict.ancestor, conflict.our, conflict.their];
            let [base, target, work] = entries.each_ref().map(|entry| entry.as_ref().map(Side::of));
            unmerged.extend(entries.into_iter().flatten().map(|entry| (entry.path, Sides { base, target, work })));
        }
        // git2 overlooks a file against a directory when another name sorts between them, and would drop the file.
        let is_covered = |file: &IndexEntry| !unmerged.contains_key(&file.path) && has_dir(&index, &file.path);
        for file in index.iter().filter(is_covered).collect::<Vec<_>>() {
            unmerged.insert(file.path.clone(), Sides { work: Some(Side::of(&file)), ..Sides::default() });
        }
        for path in unmerged.keys() {
            for stage in 0..=3 {
                let _ = index.remove(as_path(path), stage);
            }
        }
        if !unmerged.is_empty() {
            self.follow_renames(&mut unmerged, base, snapshot.as_str(), |sides| &mut sides.work)?;
            self.follow_renames(&mut unmerged, base, onto.as_str(), |sides| &mut sides.target)?;
        }
        let merged = index.iter().map(|file| (file.path.clone(), Some(Side::of(&file))));
        let edits: Vec<_> = at_stake.into_iter().map(|(path, _)| (path, None)).chain(merged).collect();
        Ok(Merge { clean: TreeId::new(self.edited(Some(&target), &edits)?.id()), unmerged })
    }

    /// Joins the halves of a conflict in a file that `tree` renamed, which git2 leaves under two names.
    fn follow_renames(
        &self,
        unmerged: &mut BTreeMap<Vec<u8>, Sides>,
        base: &TreeId,
        tree: &str,
        side: fn(&mut Sides) -> &mut Option<Side>,
    ) -> Result<()> {
        let mut diff = self.git.diff_tree_to_tree(Some(&self.tree(base)?), Some(&self.tree(tree)?), None)?;
        diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
        for delta in diff.deltas().filter(|delta| delta.status() == git2::Delta::Renamed) {
            let [old, new] = [delta.old_file(), delta.new_file()].map(|file| file.path_bytes().unwrap_or_default());
            let (Some(mut joined), Some(mut moved)) = (unmerged.get(old).copied(), unmerged.get(new).copied()) else {
                continue;
            };
            if moved.work.is_none() || moved.target.is_none() {
                *side(&mut joined) = *side(&mut moved);
                unmerged.remove(old);
                unmerged.insert(new.to_owned(), joined);
            }
        }
        Ok(())
    }

    /// The merge as it should appear in the worktree: with markers, or else with the side that has the file.
    pub fn merge_for_repair(&self, change: &Change, snapshot: &TreeId, onto: &CommitId) -> Result<Sync> {
        let Merge { clean, unmerged } = self.merge(&self.ancestor_of(change)?, snapshot, onto)?;
        let mut index = Index::new_ext(self.git.object_format())?;
        let mut conflicts = Vec::new();
        index.read_tree(&self.tree(clean)?)?;
        // Backwards, so that a directory is there before the file that has its name.
        for (mut path, Sides { base, target, work }) in unmerged.into_iter().rev() {
            let Some(mut kept) = work.or(target) else { continue };
            if let (Some(target), Some(work)) = (target, work) {
                kept = self.with_markers(change, base, target, work)?.unwrap_or(kept);
            }
            let own_name = path.clone();
            while has_dir(&index, &path) || index.get_path(as_path(&path), 0).is_some() {
                path.extend(DISPLACED.bytes());
            }
            let [base, target, work] = [base, target, work].map(|it| self.count_lines(it.map(|it| it.id), is_marker));
            let markers_before = (target + work).saturating_sub(base).max(target).max(work);
            // The name of a displaced file is a marker too.
            let is_marked = path != own_name || self.count_lines(Some(kept.id), is_marker) > markers_before;
            conflicts.push(Conflict {
                path: shown(&path),
                markers_before,
                unmarked: (!is_marked).then(|| content_id(kept)),
            });
            index.add(&entry(path, kept, None))?;
        }
        conflicts.reverse();
        let merged = TreeId::new(index.write_tree_to(&self.git)?);
        conflicts.extend(self.carried_over(change, snapshot, &merged, &conflicts)?);
        let before = self.contents(snapshot, change.planning.frozen.keys())?;
        let is_intact = |path: &&String| {
            before[*path] == change.planning.frozen[*path] && conflicts.iter().all(|it| it.path != **path)
        };
        let frozen = self.contents(&merged, change.planning.frozen.keys().filter(is_intact))?;
        Ok(Sync { onto: onto.clone(), saved: snapshot.clone(), merged, conflicts, frozen, from: None })
    }

    /// The standing conflicts whose files this merge changes. That must not pass for someone's edit.
    fn carried_over(
        &self,
        change: &Change,
        snapshot: &TreeId,
        merged: &TreeId,
        new: &[Conflict],
    ) -> Result<Vec<Conflict>> {
        let paths = || change.unmarked_conflicts().map(|conflict| &conflict.path);
        let before = self.contents(snapshot, paths())?;
        let after = self.contents(merged, paths())?;
        let is_carried = |Conflict { path, unmarked, .. }: &&Conflict| {
            before.get(path) == unmarked.as_ref()
                && before[path] != after[path]
                && new.iter().all(|it| it.path != *path)
        };
        let carried = change.unmarked_conflicts().filter(is_carried);
        Ok(carried
            .map(|conflict| Conflict { unmarked: Some(after[&conflict.path].clone()), ..conflict.clone() })
            .collect())
    }

    fn with_markers(&self, change: &Change, base: Option<Side>, target: Side, work: Side) -> Result<Option<Side>> {
        let text = |side: Side| {
            let blob = self.git.find_blob(side.id).ok().filter(|_| matches!(side.mode, FILE | EXECUTABLE))?;
            (!blob.content().contains(&0)).then(|| blob.content().to_owned())
        };
        let (Some(ours), Some(theirs)) = (text(target), text(work)) else { return Ok(None) };
        let ancestor = base.and_then(text).unwrap_or_default();
        let mut options = MergeFileOptions::new();
        options.our_label(change.spec.target.as_str())?.their_label(change.name().as_str())?;
        let merged = git2::merge_file(
            MergeFileInput::new().content(&ancestor),
            MergeFileInput::new().content(&ours),
            MergeFileInput::new().content(&theirs),
            Some(&mut options),
        )?;
        let mode = if base.is_some_and(|base| base.mode == work.mode) { target.mode } else { work.mode };
        Ok(Some(Side { mode, id: self.git.blob(merged.content())? }))
    }
}

fn new_sides(deltas: &[Delta]) -> Vec<Edit> {
    deltas.iter().map(|delta| (delta.path.clone(), delta.new)).collect()
}

/// Whether any path of `these` is one of `those`, or lies under one.
fn reaches_into(these: &[Delta], those: &[Delta]) -> bool {
    let is_theirs = |path: &[u8]| those.binary_search_by(|delta| delta.path[..].cmp(path)).is_ok();
    these.iter().any(|delta| is_theirs(&delta.path) || dirs_above(&delta.path).any(is_theirs))
}

fn has_dir(index: &Index, path: &[u8]) -> bool {
    index.find_prefix([path, b"/"].concat()).is_ok()
}

pub(super) fn content_id(side: Side) -> String {
    format!("{:o} {}", side.mode, side.id)
}

pub(super) fn is_marker(line: &[u8]) -> bool {
    line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>") || line == b"======="
}
