//! What would land: a snapshot merged with the commit that it would land on.

use std::collections::BTreeMap;

use git2::Oid;

use super::delta::{Delta, SUBMODULE};
use super::edits::side_at;
use super::merge::{DISPLACED, Merge, content_id, is_marker};
use super::{Capture, Repo, as_path, shown};
use crate::Result;
use crate::model::*;

impl Repo {
    pub fn candidate(&self, change: &Change, capture: Capture, onto: CommitId) -> Result<Candidate> {
        let Capture { tree: snapshot, mut obstacles, ignored } = capture;
        let mut tree = Some(snapshot.clone());
        let ancestor = self.ancestor_of(change)?;
        if ancestor != self.tree_of(&onto)? {
            let Merge { clean, unmerged } = self.merge(&ancestor, &snapshot, &onto)?;
            let predicate = format!("conflicts with {}", change.stands_on());
            obstacles.extend(unmerged.keys().map(|path| Reason::at(Code::Conflict, &shown(path), &predicate)));
            tree = unmerged.is_empty().then_some(clean);
        }
        let mut diff = None;
        let mut hazards = Vec::new();
        if let Some(tree) = tree {
            let deltas = self.deltas(Some(&self.tree(&onto)?), &self.tree(&tree)?)?;
            obstacles.extend(self.markers_left(&deltas, change));
            obstacles.extend(deltas.iter().filter_map(|delta| self.unseen_submodule(delta)));
            hazards = self.hazards(&deltas, &self.tree(&tree)?, &change.base)?;
            diff = Some(self.diff_of(&deltas, tree)?);
        }
        let paths = match &diff {
            Some(diff) => diff.paths.clone(),
            None => self
                .deltas(Some(&self.tree(&ancestor)?), &self.tree(&snapshot)?)?
                .iter()
                .map(|it| shown(&it.path))
                .collect(),
        };
        let about_to_freeze = paths.iter().filter(|_| change.open_stage().is_some());
        let unmarked = change.unmarked_conflicts().map(|conflict| &conflict.path);
        let contents =
            self.contents(&snapshot, change.planning.frozen.keys().chain(about_to_freeze).chain(unmarked))?;
        Ok(Candidate {
            onto,
            snapshot,
            diff,
            paths,
            contents,
            obstacles,
            hazards,
            trial_trees: Vec::new(),
            sources: Vec::new(),
            ignored,
        })
    }

    /// That of a change which leaves `commit` as it is.
    pub fn no_diff(&self, commit: &CommitId) -> Result<Diff> {
        self.diff(commit, self.tree_of(commit)?)
    }

    pub fn diff(&self, from: &CommitId, to: TreeId) -> Result<Diff> {
        self.diff_of(&self.deltas(Some(&self.tree(from)?), &self.tree(&to)?)?, to)
    }

    fn diff_of(&self, deltas: &[Delta], tree: TreeId) -> Result<Diff> {
        Ok(Diff { tree, digest: self.digest(deltas)?, paths: deltas.iter().map(|delta| shown(&delta.path)).collect() })
    }

    pub(super) fn contents<'a>(
        &self,
        tree: &TreeId,
        paths: impl Iterator<Item = &'a String>,
    ) -> Result<BTreeMap<String, String>> {
        let tree = self.tree(tree)?;
        // A name that is not UTF-8 is known only as it is shown.
        let by_shown_name = |path: &String| {
            let files = path.contains(char::REPLACEMENT_CHARACTER).then(|| self.deltas(None, &tree).ok())??;
            files.into_iter().find(|file| shown(&file.path) == *path)?.new
        };
        let content = |path: &String| side_at(&tree, path.as_bytes()).or_else(|| by_shown_name(path)).map(content_id);
        Ok(paths.map(|path| (path.clone(), content(path).unwrap_or_default())).collect())
    }

    /// No check or reviewer could look into a submodule's commit that is nowhere on this machine.
    fn unseen_submodule(&self, Delta { path, new, .. }: &Delta) -> Option<Reason> {
        let commit = new.filter(|side| side.mode == SUBMODULE)?.id;
        let predicate = "moves to a commit that no copy of that submodule has; run `git submodule update --init`";
        let is_at_hand = matches!(self.submodule(as_path(path), commit), Ok(Some(_)));
        (!is_at_hand).then(|| Reason::at(Code::UnsupportedFile, &shown(path), predicate))
    }

    /// Markers in a file that we merged, and our own markers wherever they have been moved.
    fn markers_left(&self, deltas: &[Delta], change: &Change) -> Vec<Reason> {
        if change.workspace.conflicts.is_empty() {
            return Vec::new();
        }
        let ours = [format!("<<<<<<< {}", change.spec.target), format!(">>>>>>> {}", change.name())];
        let is_ours = |line: &[u8]| ours.iter().any(|marker| marker.as_bytes() == line);
        let reason = |Delta { path, old, new }: &Delta| {
            let path = shown(path);
            let [old, new] = [old, new].map(|side| side.map(|side| side.id));
            let merged = change.workspace.conflicts.iter().filter(|conflict| conflict.path == path);
            let before = merged.map(|conflict| conflict.markers_before).min();
            if before.is_some() && new.is_some() && path.ends_with(DISPLACED) {
                return Some(Reason::at(Code::Conflict, &path, "made way for a directory; rename or remove it"));
            }
            // The target may have gained lines that look like markers since.
            let is_over =
                |before: usize| self.count_lines(new, is_marker) > before.max(self.count_lines(old, is_marker));
            let has_markers =
                before.is_some_and(is_over) || self.count_lines(new, is_ours) > self.count_lines(old, is_ours);
            has_markers.then(|| Reason::at(Code::Conflict, &path, "still has conflict markers"))
        };
        deltas.iter().filter_map(reason).collect()
    }

    pub(super) fn count_lines(&self, blob: Option<Oid>, counts: impl Fn(&[u8]) -> bool) -> usize {
        let Some(blob) = blob.and_then(|id| self.git.find_blob(id).ok()) else { return 0 };
        blob.content().split(|&byte| byte == b'\n').filter(|line| counts(line.trim_ascii_end())).count()
    }
}
