//! Trees with the tests of one side of a diff and the code of the other.

use std::collections::HashSet;

use super::delta::{Delta, EXECUTABLE, FILE, Side};
use super::{Repo, shown};
use crate::Result;
use crate::config::{TestFiles, TestPart, is_documentation};
use crate::model::*;

/// Of deleted files, to compare each new one with.
const MOST_MOVES: usize = 100;

impl Repo {
    pub fn trial_trees(&self, onto: &CommitId, diff: &Diff, files: &TestFiles) -> Result<Vec<TrialTree>> {
        if diff.paths.iter().all(|path| files.part_of(path).is_none()) {
            return Ok(Vec::new());
        }
        let before = self.tree(onto)?;
        let after = self.tree(&diff.tree)?;
        let deltas = self.deltas(Some(&before), &after)?;
        let mut undoing = Vec::new();
        let mut redoing = Vec::new();
        let mut altered = Vec::new();
        let mut written = Vec::new();
        let mut has_code = false;
        for Delta { path, old, new } in deltas.iter().cloned() {
            let Some(part) = files.part_of(&shown(&path)) else {
                has_code |= !is_documentation(&shown(&path));
                continue;
            };
            let origin = old.or_else(|| self.moved_from(&deltas, new.filter(|_| part == TestPart::RustModules)?));
            let [with_old, with_new] = match part.is_whole_file() {
                true => [old, new],
                false => [self.graft(part, origin, new)?, self.graft(part, new, old)?],
            };
            has_code |= self.differs_in_more_than_space(with_new, new)?;
            if with_old != new {
                // New tests are taken to leave the others as they were. A new setting for their runner may not.
                altered.extend((origin.is_some() || !part.holds_tests()).then(|| shown(&path)));
                undoing.push((path.clone(), with_old));
            }
            if with_new != old {
                written.extend((new.is_some() && part.holds_tests()).then(|| shown(&path)));
                redoing.push((path, with_new));
            }
        }
        written.retain(|_| has_code);
        let sides = [(Trial::TargetsTests, altered, &after, undoing), (Trial::NewTests, written, &before, redoing)];
        let trial_tree = |(trial, paths, tree, edits): (_, _, _, Vec<_>)| {
            Ok(TrialTree { trial, tree: TreeId::new(self.edited(Some(tree), &edits)?.id()), paths })
        };
        sides.into_iter().filter(|(_, paths, ..)| !paths.is_empty()).map(trial_tree).collect()
    }

    pub(super) fn text_of(&self, side: Side) -> Result<Option<String>> {
        let blob = matches!(side.mode, FILE | EXECUTABLE).then(|| self.git.find_blob(side.id)).transpose()?;
        Ok(blob.map(|blob| String::from_utf8_lossy(blob.content()).into_owned()))
    }

    fn differs_in_more_than_space(&self, one: Option<Side>, other: Option<Side>) -> Result<bool> {
        let (Some(one), Some(other)) = (one, other) else { return Ok(one != other) };
        let words =
            |side| self.text_of(side).map(|text| text.unwrap_or_default().split_whitespace().collect::<String>());
        Ok(one != other && words(one)? != words(other)?)
    }

    /// The deleted source file of which `added` has the most lines, if that is more than half of them.
    fn moved_from(&self, deltas: &[Delta], added: Side) -> Option<Side> {
        let text = self.text_of(added).ok()??;
        let lines: HashSet<_> = text.lines().collect();
        let deleted = deltas.iter().filter(|it| it.new.is_none() && it.path.ends_with(b".rs")).filter_map(|it| it.old);
        let with_share = |old: Side| {
            let text = self.text_of(old).ok()??;
            let telling: Vec<_> = text.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
            Some(((100 * telling.iter().filter(|line| lines.contains(*line)).count()).checked_div(telling.len())?, old))
        };
        let best = deleted.take(MOST_MOVES).filter_map(with_share).max_by_key(|(share, _)| *share);
        best.filter(|(share, _)| *share > 50).map(|(_, old)| old)
    }

    /// `code` with the test part of `tests`.
    fn graft(&self, part: TestPart, tests: Option<Side>, code: Option<Side>) -> Result<Option<Side>> {
        let text = |side: Option<Side>| side.map_or(Ok(None), |side| self.text_of(side));
        let donor = text(tests)?.unwrap_or_default();
        let Some(grafted) = text(code)?.and_then(|host| part.graft(&donor, &host)) else { return Ok(code) };
        let id = self.git.blob(grafted.as_bytes())?;
        Ok(code.map(|side| Side { id, ..side }))
    }
}
