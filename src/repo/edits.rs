//! Making a tree from another, at a cost that goes by the edits and not by the size of the tree.

use std::collections::BTreeMap;

use git2::{Oid, Tree};

use super::delta::{DIRECTORY, Side};
use super::{Repo, as_path};
use crate::Result;

/// A path's new content, or its deletion.
pub type Edit = (Vec<u8>, Option<Side>);

impl Repo {
    /// Of two edits to one path the later counts. A file takes the place of a directory, and a directory of a file.
    pub(super) fn edited(&self, tree: Option<&Tree>, edits: &[Edit]) -> Result<Tree<'_>> {
        let edits = edits.iter().map(|(path, side)| (&path[..], *side)).collect();
        let id = self.edited_unless_empty(tree, edits)?.map_or_else(|| self.git.treebuilder(None)?.write(), Ok)?;
        Ok(self.git.find_tree(id)?)
    }

    fn edited_unless_empty(&self, tree: Option<&Tree>, edits: Vec<(&[u8], Option<Side>)>) -> Result<Option<Oid>> {
        if edits.is_empty() {
            return Ok(tree.map(Tree::id));
        }
        let mut builder = self.git.treebuilder(tree)?;
        let mut deeper = BTreeMap::<_, Vec<_>>::new();
        let is_dir = |entry: &git2::TreeEntry| entry.filemode() as u32 == DIRECTORY;
        for (path, side) in edits {
            match (path.iter().position(|&byte| byte == b'/'), side) {
                (Some(slash), _) => deeper.entry(&path[..slash]).or_default().push((&path[slash + 1..], side)),
                (None, Some(side)) => _ = builder.insert(path, side.id, side.mode as i32)?,
                (None, None) if builder.get(path)?.is_some_and(|it| !is_dir(&it)) => builder.remove(path)?,
                (None, None) => {}
            }
        }
        for (name, edits) in deeper {
            let subtree = builder.get(name)?.filter(is_dir).map(|it| self.git.find_tree(it.id())).transpose()?;
            match self.edited_unless_empty(subtree.as_ref(), edits)? {
                Some(id) => _ = builder.insert(name, id, DIRECTORY as i32)?,
                None if subtree.is_some() => builder.remove(name)?,
                None => {}
            }
        }
        Ok((!builder.is_empty()).then(|| builder.write()).transpose()?)
    }
}

/// What `tree` has at `path`, which may be a directory.
pub fn side_at(tree: &Tree, path: &[u8]) -> Option<Side> {
    tree.get_path(as_path(path)).ok().map(|entry| Side { mode: entry.filemode() as u32, id: entry.id() })
}

/// The directories on the way to `path`, outermost first.
pub fn dirs_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at])
}
