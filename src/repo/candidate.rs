//! Merging a snapshot with the commit that it would land on.

use git2::{Index, IndexConflict, IndexEntry, MergeFileInput, MergeFileOptions, Oid};

use super::delta::{Delta, EXECUTABLE, FILE, Side};
use super::snapshot::entry;
use super::{Capture, Repo, as_path, shown};
use crate::Result;
use crate::model::*;

impl Repo {
    pub fn candidate(&self, change: &Change, capture: Capture, onto: CommitId) -> Result<Candidate> {
        let Capture { tree: snapshot, mut obstacles, ignored } = capture;
        let mut tree = Some(snapshot.clone());
        if onto != change.base {
            let mut merged = self.merge(&change.base, &snapshot, &onto)?;
            let predicate = format!("conflicts with {}", change.spec.target);
            for conflict in merged.conflicts()? {
                obstacles.push(Reason::at(Code::Conflict, &shown(&conflict_path(&conflict?)), &predicate));
            }
            tree = if merged.has_conflicts() { None } else { Some(TreeId::new(merged.write_tree_to(&self.git)?)) };
        }
        let mut diff = None;
        if let Some(tree) = tree {
            let deltas = self.deltas(Some(&self.tree(&onto)?), &self.tree(&tree)?)?;
            obstacles.extend(self.markers_left(&deltas, change));
            let paths = deltas.iter().map(|delta| shown(&delta.path)).collect();
            diff = Some(Diff { tree, digest: self.digest(&deltas)?, paths });
        }
        Ok(Candidate { onto, snapshot, diff, obstacles, ignored })
    }

    fn merge(&self, base: &CommitId, snapshot: &TreeId, onto: &CommitId) -> Result<Index> {
        Ok(self.git.merge_trees(&self.tree(base)?, &self.tree(onto)?, &self.tree(snapshot)?, None)?)
    }

    /// Markers in a file that we merged, and our own markers wherever they have been moved.
    fn markers_left(&self, deltas: &[Delta], change: &Change) -> Vec<Reason> {
        if change.conflicts.is_empty() {
            return Vec::new();
        }
        let ours = [format!("<<<<<<< {}", change.spec.target), format!(">>>>>>> {}", change.name())];
        let is_ours = |line: &[u8]| ours.iter().any(|marker| marker.as_bytes() == line);
        let has_markers = |Delta { path, old, new }: &&Delta| {
            let [old, new] = [old, new].map(|side| side.map(|side| side.id));
            let merged = change.conflicts.iter().filter(|conflict| conflict.path == shown(path));
            match merged.map(|conflict| conflict.markers_before).min() {
                Some(before) => self.count_lines(new, is_marker) > before,
                None => self.count_lines(new, is_ours) > self.count_lines(old, is_ours),
            }
        };
        let left = deltas.iter().filter(has_markers);
        left.map(|delta| Reason::at(Code::Conflict, &shown(&delta.path), "still has conflict markers")).collect()
    }

    fn count_lines(&self, blob: Option<Oid>, counts: impl Fn(&[u8]) -> bool) -> usize {
        let Some(blob) = blob.and_then(|id| self.git.find_blob(id).ok()) else { return 0 };
        blob.content().split(|&byte| byte == b'\n').filter(|line| counts(line.trim_ascii_end())).count()
    }

    /// The merge as it should appear in the worktree: with markers, or else with the side that has the file.
    pub fn merge_for_repair(&self, change: &Change, snapshot: &TreeId, onto: &CommitId) -> Result<Sync> {
        let mut index = self.merge(&change.base, snapshot, onto)?;
        let unmerged = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
        for conflict in &unmerged {
            index.conflict_remove(as_path(&conflict_path(conflict)))?;
        }
        let mut conflicts = Vec::new();
        for conflict in unmerged {
            let mut path = conflict_path(&conflict);
            let side = |entry: &Option<IndexEntry>| entry.as_ref().map(Side::of);
            let [base, target, work] = [&conflict.ancestor, &conflict.our, &conflict.their].map(side);
            let Some(mut kept) = work.or(target) else { continue };
            if let (Some(target), Some(work)) = (target, work) {
                kept = self.with_markers(change, base, target, work)?.unwrap_or(kept);
            }
            if index.find_prefix([&path[..], b"/"].concat()).is_ok() {
                path.extend(b"~conflict"); // The other side has a directory here.
            }
            let markers_before = [target, work].iter().map(|it| self.count_lines(it.map(|it| it.id), is_marker)).sum();
            conflicts.push(Conflict { path: shown(&path), markers_before });
            index.add(&entry(path, kept, None))?;
        }
        let merged = TreeId::new(index.write_tree_to(&self.git)?);
        Ok(Sync { onto: onto.clone(), saved: snapshot.clone(), merged, conflicts })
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

fn conflict_path(conflict: &IndexConflict) -> Vec<u8> {
    let entries = [&conflict.their, &conflict.our, &conflict.ancestor];
    entries.into_iter().flatten().next().map(|entry| entry.path.clone()).unwrap_or_default()
}

fn is_marker(line: &[u8]) -> bool {
    line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>") || line == b"======="
}
