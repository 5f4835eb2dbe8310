//! The exact difference between two trees, and its digest. No git setting changes either.

use std::collections::BTreeMap;

use git2::{Oid, Tree};
use sha2::{Digest as _, Sha256};

use super::Repo;
use crate::Result;
use crate::model::{Digest, Hash};

pub const FILE: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const SYMLINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;
pub const DIRECTORY: u32 = 0o040000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Side {
    pub mode: u32,
    pub id: Oid,
}

impl Side {
    pub fn of(entry: &git2::IndexEntry) -> Self {
        Self { mode: entry.mode, id: entry.id }
    }
}

#[derive(Clone, Debug)]
pub struct Delta {
    pub path: Vec<u8>,
    pub old: Option<Side>,
    pub new: Option<Side>,
}

impl Repo {
    /// The changed paths, in byte order.
    pub(super) fn deltas(&self, old: Option<&Tree>, new: &Tree) -> Result<Vec<Delta>> {
        let of_file = |side: Option<Side>| side.filter(|side| side.mode != DIRECTORY);
        let mut deltas = self.deltas_with_directories(old, new)?;
        for delta in &mut deltas {
            (delta.old, delta.new) = (of_file(delta.old), of_file(delta.new));
        }
        deltas.retain(|delta| delta.old != delta.new);
        deltas.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(deltas)
    }

    /// In no order.
    pub(super) fn deltas_with_directories(&self, old: Option<&Tree>, new: &Tree) -> Result<Vec<Delta>> {
        let mut deltas = Vec::new();
        let mut pending = vec![(Vec::new(), [old.map(Tree::id), Some(new.id())])];
        while let Some((prefix, ids)) = pending.pop() {
            let [old, new] = ids.map(|id| id.map(|id| self.git.find_tree(id)).transpose());
            let trees = [old?, new?];
            let mut entries: BTreeMap<&[u8], [Option<Side>; 2]> = BTreeMap::new();
            let listings = trees.each_ref().map(|tree| Vec::from_iter(tree.iter().flatten()));
            for (which, listing) in listings.iter().enumerate() {
                for entry in listing {
                    let side = Side { mode: entry.filemode() as u32, id: entry.id() };
                    entries.entry(entry.name_bytes()).or_default()[which] = Some(side);
                }
            }
            for (name, sides @ [old, new]) in entries.into_iter().filter(|(_, [old, new])| old != new) {
                let path = [&prefix[..], name].concat();
                let subtrees = sides.map(|side| side.filter(|side| side.mode == DIRECTORY).map(|side| side.id));
                if subtrees != [None, None] {
                    pending.push(([&path[..], b"/"].concat(), subtrees));
                }
                deltas.push(Delta { path, old, new });
            }
        }
        Ok(deltas)
    }

    /// No snapshot stores a blob past the limit, but the target may have one that a change deletes.
    fn hash_of_blob(&self, id: Oid) -> Result<String> {
        if self.git.odb()?.read_header(id)?.0 as u64 <= LARGEST_FILE {
            return Ok(Hash::of(self.git.find_blob(id)?.content()).to_string());
        }
        let git = self.cli()?.args(STREAMING).args(["cat-file", "blob", &id.to_string()]);
        let mut hash = Sha256::new();
        git.stream(|piece| hash.update(piece))?;
        Ok(hex::encode(hash.finalize()))
    }

    pub(super) fn digest(&self, deltas: &[Delta]) -> Result<Digest> {
        let content = |side: Option<Side>| -> Result<String> {
            Ok(match side {
                None => "-".to_owned(),
                Some(Side { mode: SUBMODULE, id }) => Hash::of(id.to_string()).to_string(),
                Some(Side { id, .. }) => self.hash_of_blob(id)?,
            })
        };
        let mut digest = Sha256::new_with_prefix("supervisor-diff-v1\n");
        for Delta { path, old, new } in deltas {
            let [old_mode, new_mode] = [old, new].map(|side| side.map_or(0, |side| side.mode));
            digest.update(format!("{old_mode:06o} {new_mode:06o} {} {} ", content(*old)?, content(*new)?));
            digest.update(path);
            digest.update([0]);
        }
        Ok(Digest::new(hex::encode(digest.finalize())))
    }
}

/// Has git read a large file piece by piece.
pub const STREAMING: [&str; 2] = ["-c", "core.bigFileThreshold=1m"];

pub(super) const LARGEST_FILE: u64 = 256 << 20;
