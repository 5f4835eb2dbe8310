//! A commit as its object has it.

use super::{CommitId, TreeId};

#[derive(Clone, Debug)]
pub struct StoredCommit {
    pub id: CommitId,
    pub tree: TreeId,
    pub parents: Vec<CommitId>,
    /// When it says that it was committed, in seconds.
    pub time: i64,
    pub headers: String,
    pub message: String,
}

impl StoredCommit {
    /// The first line of each header called `name`.
    pub fn header(&self, name: &str) -> Vec<&str> {
        self.headers.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).collect()
    }
}
