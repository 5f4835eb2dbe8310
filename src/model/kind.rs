//! The kinds of change.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, CommitId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredKind", into = "StoredKind")]
pub enum ChangeKind {
    /// The user edits its worktree.
    Hand,
    /// An agent builds it, and it was asked for directly.
    Agent,
    /// No change to files, but a run's own work: reading, planning and scheduling. It is named after the run.
    Lead,
    /// The one change of a plan.
    Only,
    /// One of a plan's several changes, which stack up and land together.
    Member,
    /// Another tool's branch or worktree, which is only ever read.
    Adopted(Adoption),
    /// Commits or a diff that are reviewed once.
    Audit(Audit),
}

impl ChangeKind {
    /// Whether it has no builder, and so no workflow that moves it on.
    pub fn is_by_hand(&self) -> bool {
        match self {
            Self::Hand | Self::Adopted(_) | Self::Audit(_) => true,
            Self::Agent | Self::Lead | Self::Only | Self::Member => false,
        }
    }

    pub fn adoption(&self) -> Option<&Adoption> {
        if let Self::Adopted(adoption) = self { Some(adoption) } else { None }
    }

    pub fn audit(&self) -> Option<&Audit> {
        if let Self::Audit(audit) = self { Some(audit) } else { None }
    }

    pub fn part(&self) -> Part {
        match self {
            Self::Hand | Self::Agent => Part::Alone,
            Self::Lead => Part::Lead,
            Self::Only => Part::Only,
            Self::Member => Part::Member,
            Self::Adopted(_) => Part::Adopted,
            Self::Audit(_) => Part::Audit,
        }
    }
}

/// A kind as the journal has it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct StoredKind {
    by_hand: bool,
    part: Part,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    adoption: Option<Adoption>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    audit: Option<Audit>,
}

impl From<ChangeKind> for StoredKind {
    fn from(kind: ChangeKind) -> Self {
        Self {
            by_hand: kind.is_by_hand(),
            part: kind.part(),
            adoption: kind.adoption().cloned(),
            audit: kind.audit().cloned(),
        }
    }
}

impl TryFrom<StoredKind> for ChangeKind {
    type Error = &'static str;

    fn try_from(stored: StoredKind) -> Result<Self, Self::Error> {
        Ok(match stored.part {
            Part::Alone if stored.by_hand => Self::Hand,
            Part::Alone => Self::Agent,
            Part::Lead => Self::Lead,
            Part::Only => Self::Only,
            Part::Member => Self::Member,
            Part::Adopted => Self::Adopted(stored.adoption.ok_or("an adopted change lacks its `adoption`")?),
            Part::Audit => Self::Audit(stored.audit.ok_or("an audit lacks its `audit`")?),
        })
    }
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

/// A change's kind as listings and JSON give it.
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
