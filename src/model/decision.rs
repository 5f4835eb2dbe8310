//! What the gate said, kept so that it can be told again without the repository or its configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Reason, SandboxKind, TreeId, TrialItem};

/// It is no evidence: the gate never reads one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedDecision {
    /// Absent when the merge conflicts.
    pub digest: Option<Digest>,
    pub tree: Option<TreeId>,
    /// None means accepted.
    pub reasons: Vec<Reason>,
    pub checks: Vec<Item>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialItem>,
    pub reviews: Vec<Item>,
    /// `none` if any of the evidence was made without a sandbox.
    pub sandbox: Option<SandboxKind>,
}

/// One piece of evidence that the gate wants: a check by its name, or a review by its role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub name: String,
    #[serde(flatten)]
    pub standing: EvidenceStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "standing", content = "why", rename_all = "lowercase")]
pub enum EvidenceStatus {
    Passed,
    /// Passed, after failing on the very same tree.
    Flaky,
    Failed(String),
    /// Failed, as it does on the target, and the user has waived it.
    Waived(String),
    Never,
    Stale(String),
    /// There is a verdict, but it did not consider a finding that is open now.
    Owed,
}

impl EvidenceStatus {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Never | Self::Stale(_) | Self::Owed)
    }

    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}
