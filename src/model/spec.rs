//! What a change is, as it was opened.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, CommitId, Criterion, Globs, RoleName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeSpec {
    pub name: ChangeName,
    pub task: String,
    /// Empty when the change may touch anything.
    pub owns: Globs,
    pub target: String,
    pub base: CommitId,
    /// A commit on the base for the worktree to start with: the user's uncommitted work, or a fork's files.
    pub seed: Option<CommitId>,
    /// The checkout from which it was made.
    pub root: PathBuf,
    pub worktree: PathBuf,
    /// The supervisor's own files for it.
    pub private: PathBuf,
    pub by_hand: bool,
    pub part: Part,
    /// Its readers and writers, in order.
    pub steps: Vec<RoleName>,
    /// Beyond those that policy requires.
    pub reviewers: Vec<RoleName>,
    /// The user's limit on a whole plan, which holds as well as `owns`.
    pub confines: Globs,
    /// What its last writer may write.
    pub writes: Globs,
    /// The writers that must have done their part before the last one.
    pub stages: Vec<RoleName>,
    pub after: Vec<ChangeName>,
    pub criteria: Vec<Criterion>,
    pub assumptions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Adoption>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
}

/// Work that another tool manages. It has a branch, a worktree or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Adoption {
    pub branch: Option<String>,
    /// Where it was checked out when it was last adopted.
    pub worktree: Option<PathBuf>,
}

impl Adoption {
    /// A branch stays the same wherever it is checked out.
    pub fn is(&self, other: &Self) -> bool {
        self.branch == other.branch && (self.branch.is_some() || self.worktree == other.worktree)
    }

    /// `feature/login` becomes `feature-login`.
    pub fn change_name(&self) -> ChangeName {
        let dir = self.worktree.as_ref().and_then(|dir| dir.file_name()).unwrap_or_default().to_string_lossy();
        let words = self.branch.as_deref().unwrap_or(&dir);
        // Short enough to take a number.
        let slug = format!("{:.56}", slug::slugify(words));
        let names = [format!("{:.56}", words.replace('/', "-")), slug.clone(), format!("branch-{slug}")];
        let valid = names.iter().find_map(|name| ChangeName::parse(name.trim_end_matches('-')).ok());
        valid.unwrap_or(ChangeName::new("branch"))
    }
}

impl std::fmt::Display for Adoption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.branch {
            Some(branch) => write!(f, "the branch {branch}"),
            None => write!(f, "the worktree {}", self.worktree.clone().unwrap_or_default().display()),
        }
    }
}

/// What is reviewed, from the change's base on, and never lands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    pub head: CommitId,
    /// The commit whose configuration applies.
    pub policy: CommitId,
}

impl ChangeSpec {
    /// A change made by hand, with no task or limits and no place on disk yet.
    pub fn new(name: ChangeName, target: String, base: CommitId) -> Self {
        Self {
            name,
            target,
            base,
            by_hand: true,
            part: Part::Alone,
            task: String::new(),
            owns: Globs::default(),
            seed: None,
            root: PathBuf::new(),
            worktree: PathBuf::new(),
            private: PathBuf::new(),
            steps: Vec::new(),
            reviewers: Vec::new(),
            confines: Globs::default(),
            writes: Globs::default(),
            stages: Vec::new(),
            after: Vec::new(),
            criteria: Vec::new(),
            assumptions: Vec::new(),
            adoption: None,
            audit: None,
        }
    }

    /// Where a person finds its files. Only `worktree` is ours to write.
    pub fn files(&self) -> PathBuf {
        self.adoption.as_ref().map_or(self.worktree.clone(), |it| it.worktree.clone().unwrap_or_default())
    }
}

/// A change's part in its run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Asked for directly, and made at once.
    Alone,
    /// No change to files, but the run's own work: reading, planning and scheduling. It is named after the run.
    Lead,
    /// The one change of a plan.
    Only,
    /// One of several, which stack up and land together.
    Member,
    /// Another tool's branch or worktree, which is only ever read.
    Adopted,
    /// Commits or a diff that are reviewed once.
    Audit,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_branch_gives_a_name() {
        let long = "x".repeat(200);
        for (branch, name) in [
            ("ann/JIRA-12_login", "ann-JIRA-12_login"),
            ("fix/#12+café", "fix-12-cafe"),
            ("r2", "branch-r2"),
            ("+", "branch"),
            (&long, &long[..56]),
        ] {
            assert_eq!(Adoption { branch: Some(branch.to_owned()), worktree: None }.change_name().as_str(), name);
        }
    }
}
