//! What a command's result can depend on, in a form that any tree can be held against.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Tree};
use serde::{Deserialize, Serialize};

use super::delta::{Delta, SYMLINK, Side};
use super::{Repo, as_path, shown};
use crate::Result;
use crate::config;
use crate::model::{CommitId, Hash};
use crate::os::Reads;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// Their content matters, or their absence. The empty path stands for the whole tree.
    contents: BTreeSet<PathBuf>,
    /// Directories in which the names matter.
    listings: BTreeSet<PathBuf>,
}

/// A path at which two trees differ in a way that a command could have noticed.
pub enum Difference {
    /// It came, went or changed its kind.
    Unread { path: String },
    /// The command read it. A side that is absent is empty.
    Read { path: String, old: Vec<u8>, new: Vec<u8> },
}

impl Repo {
    /// The inputs of a command that made `reads` in a checkout of `commit`. Without a full record, everything is.
    pub fn inputs(&self, commit: &CommitId, reads: Option<Reads>) -> Result<Inputs> {
        let everything = Inputs { contents: [PathBuf::new()].into(), ..Inputs::default() };
        let Some(Reads { files: mut contents, dirs: listings }) = reads else { return Ok(everything) };
        // Looking for a file that is not there leaves no trace, and neither does following a link.
        let places: BTreeSet<_> =
            contents.iter().flat_map(|file| file.ancestors().skip(1)).chain([Path::new("")]).collect();
        let manifests: Vec<_> = places.iter().flat_map(|dir| config::manifests().map(|name| dir.join(name))).collect();
        let all = self.deltas(None, &self.tree(commit)?)?;
        let links = all.iter().filter(|delta| delta.new.is_some_and(|side| side.mode == SYMLINK));
        contents.extend(links.map(|delta| as_path(&delta.path).to_owned()).chain(manifests));
        contents.remove(Path::new(".git"));
        let is_storable = contents.iter().chain(&listings).all(|path| path.to_str().is_some());
        Ok(if is_storable { Inputs { contents, listings } } else { everything })
    }

    /// The same for two trees only if they agree in all of `inputs`.
    pub fn fingerprint(&self, inputs: &Inputs, tree: impl AsRef<str>) -> Result<Hash> {
        let tree = self.tree(tree)?;
        let contents = inputs.contents.iter().map(|path| Ok(identity(&tree, path)));
        let listings = inputs.listings.iter().map(|path| match self.subtree(&tree, path)? {
            Some(dir) => {
                Ok(format!("{:?}", dir.iter().map(|it| (it.name_bytes().to_owned(), it.kind())).collect::<Vec<_>>()))
            }
            None => Ok(identity(&tree, path)),
        });
        Ok(Hash::of(contents.chain(listings).collect::<Result<Vec<_>>>()?.join("\n")))
    }

    /// Whether `tree` has files at the same paths as `commit`, and of the same kinds.
    pub fn has_same_files(&self, commit: &CommitId, tree: impl AsRef<str>) -> Result<bool> {
        let deltas = self.deltas(Some(&self.tree(commit)?), &self.tree(tree)?)?;
        Ok(deltas.iter().all(|delta| delta.old.map(|old| old.mode) == delta.new.map(|new| new.mode)))
    }

    /// All that could make a command with these `inputs` fare otherwise in `tree` than in `commit`.
    pub fn differences_in(&self, inputs: &Inputs, commit: &CommitId, tree: impl AsRef<str>) -> Result<Vec<Difference>> {
        let content = |side: Option<Side>| {
            let blob = side.and_then(|side| self.git.find_blob(side.id).ok());
            blob.map(|blob| blob.content().to_owned()).unwrap_or_default()
        };
        let mut differences = Vec::new();
        for Delta { path, old, new } in self.deltas(Some(&self.tree(commit)?), &self.tree(tree)?)? {
            let place = as_path(&path);
            if inputs.contents.iter().any(|input| place.starts_with(input) || input.starts_with(place)) {
                differences.push(Difference::Read { path: shown(&path), old: content(old), new: content(new) });
            } else if old.map(|old| old.mode) != new.map(|new| new.mode) {
                differences.push(Difference::Unread { path: shown(&path) });
            }
        }
        Ok(differences)
    }

    /// The names in the directory `dir` of `commit`, each with whether it is a directory too.
    pub fn entries_at(&self, commit: &CommitId, dir: &Path) -> Result<Vec<(String, bool)>> {
        let find = || self.subtree(&self.tree(commit)?, dir);
        let dir = find().or_else(|_| self.fetch_missing(commit).and_then(|()| find()))?;
        Ok(dir.iter().flatten().map(|it| (shown(it.name_bytes()), it.kind() == Some(ObjectType::Tree))).collect())
    }

    fn subtree<'a>(&'a self, tree: &Tree<'a>, path: &Path) -> Result<Option<Tree<'a>>> {
        if path == Path::new("") {
            return Ok(Some(tree.clone()));
        }
        let entry = tree.get_path(path).ok().filter(|entry| entry.kind() == Some(ObjectType::Tree));
        Ok(entry.map(|entry| self.git.find_tree(entry.id())).transpose()?)
    }
}

/// What stands at `path`, or else the submodule or link that it lies in.
fn identity(tree: &Tree, path: &Path) -> String {
    if path == Path::new("") {
        return tree.id().to_string();
    }
    let nearest = path.ancestors().find_map(|place| Some((place, tree.get_path(place).ok()?)));
    let found = nearest.filter(|(place, entry)| *place == path || entry.kind() != Some(ObjectType::Tree));
    found.map(|(_, entry)| format!("{:o} {}", entry.filemode(), entry.id())).unwrap_or_default()
}
