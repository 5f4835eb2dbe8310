//! What the gate said, kept so that it can be told again without the repository or its configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::counts::is_default;
use super::{Digest, MutationScore, Placement, Reason, SandboxKind, TestSummary, TreeId, TrialItem, TrialOutcome};

/// It is no evidence: the gate never reads one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedDecision {
    /// Absent when the merge conflicts.
    pub digest: Option<Digest>,
    pub tree: Option<TreeId>,
    /// None means accepted.
    pub reasons: Vec<Reason>,
    #[serde(flatten, serialize_with = "as_stored")]
    pub evidence: EvidenceSummary,
    /// `none` if any of the evidence was made without a sandbox.
    pub sandbox: Option<SandboxKind>,
}

/// The journal leaves out an empty list of trials, which a command's JSON has.
fn as_stored<S: Serializer>(evidence: &EvidenceSummary, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::to_value(evidence).map_err(serde::ser::Error::custom)?;
    if let Some(fields) = fields.as_object_mut().filter(|_| evidence.trials.is_empty()) {
        fields.remove("trials");
    }
    fields.serialize(serializer)
}

/// How each piece of evidence stands that the gate wants for one candidate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EvidenceSummary {
    pub checks: Vec<Item>,
    #[serde(default)]
    #[schemars(skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialItem>,
    pub reviews: Vec<Item>,
    /// Absent if no source file changed, or they have not been tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mutants: Option<MutationScore>,
    /// The steps of the project's CI that no check stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncovered: Vec<String>,
}

/// Evidence of any kind, for those who show all of it.
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Check(&'a Item),
    Review(&'a Item),
    Trial(&'a TrialItem),
    Mutants(&'a MutationScore),
    Uncovered(&'a [String]),
}

impl EvidenceSummary {
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let Self { checks, trials, reviews, mutants, uncovered } = self;
        let items = checks.iter().map(Piece::Check).chain(reviews.iter().map(Piece::Review));
        let uncovered = (!uncovered.is_empty()).then_some(Piece::Uncovered(uncovered));
        items.chain(trials.iter().map(Piece::Trial)).chain(mutants.iter().map(Piece::Mutants)).chain(uncovered)
    }
}

impl Piece<'_> {
    /// Whether one of the gate's reasons says all that there is to say of it.
    pub fn is_told_by_a_reason(self) -> bool {
        match self {
            Self::Check(item) | Self::Review(item) => item.standing.is_missing() || item.standing.is_failed(),
            Self::Trial(item) => item.outcome == TrialOutcome::Missing,
            Self::Mutants(_) | Self::Uncovered(_) => false,
        }
    }
}

/// A check by its name, or a review by its role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub name: String,
    #[serde(flatten)]
    pub standing: EvidenceStatus,
    /// How often a flaky check has failed on this tree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: usize,
    /// For a check that has run, and is taken to run tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestSummary>,
    /// For a check that an executor ran.
    #[serde(flatten)]
    pub placement: Placement,
}

impl Item {
    pub fn new(name: impl ToString, standing: EvidenceStatus) -> Self {
        Self { name: name.to_string(), standing, failures: 0, tests: None, placement: Placement::default() }
    }

    /// What there is to add to its standing, in brackets after a space.
    pub fn details(&self) -> String {
        let failures = (self.failures > 0).then(|| crate::text::counted(self.failures, "failure"));
        let tests = self.tests.as_ref().map(ToString::to_string);
        let details: Vec<_> = failures.into_iter().chain(tests).chain(self.placement.elsewhere()).collect();
        if details.is_empty() { String::new() } else { format!(" ({})", details.join("; ")) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "standing", content = "why", rename_all = "lowercase")]
pub enum EvidenceStatus {
    /// It passed on this candidate.
    Passed,
    /// It passed, after failing on the very same tree.
    Flaky,
    /// It failed on this candidate.
    Failed(String),
    /// It failed, as it does on the target, and is waived.
    Waived(String),
    /// It is an optional check that cannot run on the target, or fails there.
    #[serde(rename = "left-out")]
    LeftOut(String),
    /// It has not run.
    Never,
    /// It ran, but on another diff or under other settings.
    Stale(String),
    /// There is a verdict, but it has yet to consider an open finding or a changed test.
    Owed,
}

impl EvidenceStatus {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Never | Self::Stale(_) | Self::Owed)
    }

    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// What sets one that the gate has let through apart from a plain pass.
    pub fn caveat(&self) -> Option<&'static str> {
        match self {
            Self::Flaky => Some("flaky"),
            Self::Waived(_) => Some("failed, and waived"),
            Self::LeftOut(_) => Some("left out"),
            _ => None,
        }
    }
}
