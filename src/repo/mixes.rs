//! Trees with the tests of one side of a diff and the code of the other.

use std::collections::BTreeSet;

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, ObjectType, Tree};

use super::delta::{Delta, EXECUTABLE, FILE, SYMLINK, Side};
use super::{Repo, as_path, shown};
use crate::Result;
use crate::config::{TestFiles, TestPart};
use crate::model::*;

/// A path's content, or its absence.
type Edit = (Vec<u8>, Option<Side>);

impl Repo {
    pub fn mixes(&self, onto: &CommitId, diff: &Diff, files: &TestFiles) -> Result<Vec<Mix>> {
        if diff.paths.iter().all(|path| files.part_of(path).is_none()) {
            return Ok(Vec::new());
        }
        let (before, after) = (self.tree(onto)?, self.tree(&diff.tree)?);
        let (mut undoing, mut redoing, mut altered, mut written) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Delta { path, old, new } in self.deltas(Some(&before), &after)? {
            let Some(part) = files.part_of(&shown(&path)) else { continue };
            let [with_old, with_new] = match part.is_whole_file() {
                true => [old, new],
                false => [self.graft(part, old, new)?, self.graft(part, new, old)?],
            };
            if with_old != new {
                // A new test leaves the others as they were, and a new setting for their runner may not.
                altered.extend((old.is_some() || !part.holds_tests()).then(|| shown(&path)));
                written.extend((new.is_some() && part.holds_tests()).then(|| shown(&path)));
                undoing.push((path.clone(), with_old));
                redoing.push((path, with_new));
            }
        }
        let mut mixes = Vec::new();
        for (trial, paths, tree, edits) in
            [(Trial::TargetsTests, altered, &after, undoing), (Trial::NewTests, written, &before, redoing)]
        {
            let Some(mixed) = (!paths.is_empty()).then(|| self.edited(tree, &edits)).transpose()? else { continue };
            // A change of nothing but tests has no code to leave out.
            if mixed.id() != after.id() {
                mixes.push(Mix { trial, tree: TreeId::new(mixed.id()), paths });
            }
        }
        Ok(mixes)
    }

    /// `code` with the test part of `tests`.
    fn graft(&self, part: TestPart, tests: Option<Side>, code: Option<Side>) -> Result<Option<Side>> {
        let text = |side: Option<Side>| -> Result<_> {
            let blob = side.filter(|it| matches!(it.mode, FILE | EXECUTABLE)).map(|it| self.git.find_blob(it.id));
            Ok(blob.transpose()?.map(|blob| String::from_utf8_lossy(blob.content()).into_owned()))
        };
        // Tests within a source file come and go with it.
        let (Some(host), Some(donor)) = (text(code)?, text(tests)?.or((!part.holds_tests()).then(String::new))) else {
            return Ok(code);
        };
        let Some(grafted) = part.graft(&donor, &host) else { return Ok(code) };
        let id = self.git.blob(grafted.as_bytes())?;
        Ok(code.map(|side| Side { id, ..side }))
    }

    /// Whatever stands in the way of a file makes room for it.
    fn edited<'r>(&'r self, tree: &Tree<'r>, edits: &[Edit]) -> Result<Tree<'r>> {
        let update =
            |tree: &Tree, builder: &mut TreeUpdateBuilder| self.git.find_tree(builder.create_updated(&self.git, tree)?);
        let (mut removals, mut obstacles, mut additions) =
            (TreeUpdateBuilder::new(), BTreeSet::new(), TreeUpdateBuilder::new());
        for (path, _) in edits.iter().filter(|(path, side)| side.is_none() && tree.get_path(as_path(path)).is_ok()) {
            removals.remove(as_path(path))?;
        }
        let tree = update(tree, &mut removals)?;
        for (path, Side { mode, id }) in edits.iter().filter_map(|(path, side)| Some((as_path(path), (*side)?))) {
            let is_in_the_way =
                |place: &&_| tree.get_path(place).is_ok_and(|it| *place == path || it.kind() != Some(ObjectType::Tree));
            obstacles.extend(path.ancestors().find(is_in_the_way));
            let mode = match mode {
                FILE => FileMode::Blob,
                EXECUTABLE => FileMode::BlobExecutable,
                SYMLINK => FileMode::Link,
                _ => FileMode::Commit,
            };
            additions.upsert(path, id, mode)?;
        }
        let mut clearing = TreeUpdateBuilder::new();
        obstacles.into_iter().try_for_each(|path| clearing.remove(path).map(drop))?;
        Ok(update(&update(&tree, &mut clearing)?, &mut additions)?)
    }
}
