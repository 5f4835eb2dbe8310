//! The only two places that a setup comes from.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::CommitId;
use crate::os::Env;
use crate::repo::Repo;
use crate::{Result, text};

pub struct Sources<'a> {
    pub repo: &'a Repo,
    /// The target's.
    pub tip: &'a CommitId,
    pub env: &'a Env,
}

impl Sources<'_> {
    /// Empty if the target has no such file.
    pub fn committed(&self, path: &str) -> Result<String> {
        let content = self.repo.file_at(self.tip, Path::new(path))?.unwrap_or_default();
        Ok(text::as_saved(&content))
    }

    /// Null if the target has no such file, or it is no JSON.
    pub fn committed_json(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.committed(path)?).unwrap_or_default())
    }

    /// A file that the user keeps for themselves in their checkout. One that a commit brought there is not theirs.
    pub fn local(&self, path: &str) -> Option<PathBuf> {
        let file = self.repo.root().join(path);
        let is_in = |commit: &CommitId| self.repo.has_entry(commit, path).unwrap_or(true);
        let is_in_checkout = file.parent()?.canonicalize().ok()? == file.parent()?;
        let is_own = file.is_file() && is_in_checkout && !is_in(self.tip);
        (is_own && !is_in(&self.repo.commit_named("HEAD").ok()?)).then_some(file)
    }
}
