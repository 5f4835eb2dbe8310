//! The source of a change's tests, on both sides of its diff.

use super::delta::{Delta, Side};
use super::{Repo, shown};
use crate::Result;
use crate::config::{TestFiles, TestPart, is_documentation};
use crate::model::{CommitId, TreeId};
use crate::runners::{EditedFile, TestEdits, defines_tests};

/// In bytes. A larger file is taken for data, and so is whatever comes after the second limit is reached.
const LARGEST_SOURCE: usize = 2 << 20;
const MOST_SOURCE: usize = 64 << 20;

impl Repo {
    pub fn test_edits(&self, onto: &CommitId, tree: &TreeId, files: &TestFiles) -> Result<TestEdits> {
        let mut edited = Vec::new();
        let mut room = MOST_SOURCE;
        for Delta { path, old, new } in self.deltas(Some(&self.tree(onto)?), &self.tree(tree)?)? {
            let path = shown(&path);
            let is_for_tests = files.part_of(&path).is_some_and(TestPart::is_whole_file);
            if files.is_excepted(&path) || is_documentation(&path) && !is_for_tests {
                continue;
            }
            let before = self.source(old, room)?;
            let after = self.source(new, room)?;
            room = room.saturating_sub(before.len() + after.len());
            edited.push(EditedFile { path, is_for_tests, before, after });
        }
        Ok(TestEdits::new(edited))
    }

    /// Whether any of the test files of `commit` defines a test.
    pub fn has_tests(&self, commit: &CommitId, files: &TestFiles) -> Result<bool> {
        for Delta { path, new, .. } in self.deltas(None, &self.tree(commit)?)? {
            let path = shown(&path);
            let may_have = matches!(files.part_of(&path), Some(TestPart::Tests | TestPart::RustModules));
            if may_have && defines_tests(&path, &self.source(new, LARGEST_SOURCE)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn source(&self, side: Option<Side>, room: usize) -> Result<String> {
        let Some(side) = side else { return Ok(String::new()) };
        let size = self.git.odb()?.read_header(side.id).map_or(usize::MAX, |(size, _)| size);
        if size > room.min(LARGEST_SOURCE) {
            return Ok(String::new());
        }
        Ok(crate::text::as_typed(&self.text_of(side)?.unwrap_or_default()))
    }
}
