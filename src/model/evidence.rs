//! Check results, verdicts, findings and approvals, each with what it is bound to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Code, CountedTests, Digest, FindingId, Hash, Placement, RoleName, SandboxKind, SessionId, TestComparison,
    TestSummary, TreeId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub name: String,
    pub digest: Digest,
    pub tree: TreeId,
    pub definition: Hash,
    pub sandbox: SandboxKind,
    #[serde(flatten)]
    pub placement: Placement,
    #[serde(flatten)]
    #[schemars(with = "StoredOutcome")]
    pub outcome: CheckOutcome,
    pub log: Hash,
    pub millis: u64,
    /// Stands for the toolchains and the sandbox's settings that it ran with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Hash>,
    /// Stands for the branches and tags that it saw, if it asked git about any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refs: Option<Hash>,
    /// The same check is known to fail on the target too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_on_target: bool,
    /// It failed, and is known to pass on the commit that the change was put on. No waiver covers that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passes_without_change: bool,
    /// Absent if they could not be counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<CountedTests>,
    /// Only for a candidate, and where either side was counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Box<TestComparison>>,
}

impl CheckResult {
    pub fn has_passed(&self) -> bool {
        self.outcome == CheckOutcome::Passed
    }

    /// The outputs that are stored for it.
    pub fn blobs(&self) -> Vec<&Hash> {
        [&self.log].into_iter().chain(self.tests.as_ref().map(|tests| &tests.list)).collect()
    }

    /// Whether tests failed, and all of them fail on the target too.
    pub fn fails_only_as_the_target_does(&self) -> bool {
        let has_failures = self.tests.as_ref().is_some_and(|tests| tests.counts.failed > 0);
        has_failures && self.comparison.as_ref().is_some_and(|it| it.on_target.is_some() && it.newly_failing.is_empty())
    }

    pub fn summary(&self) -> TestSummary {
        let comparison = self.comparison.as_deref();
        TestSummary {
            counts: self.tests.as_ref().map(|tests| tests.counts),
            new: comparison.map_or(0, |it| it.new),
            lost: comparison.filter(|it| it.on_target.is_some()).map(|it| it.lost.count),
            repeats: 0,
            fails_only_as_the_target_does: self.fails_only_as_the_target_does(),
        }
    }

    /// Whether it stands against its tree.
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, CheckOutcome::Failed(_) | CheckOutcome::NotStarted(_))
    }

    /// Whether the machine has been changed since it did not pass, so that it says nothing of how it would fare now.
    pub fn is_overtaken_by(&self, environment: &Hash) -> bool {
        !self.has_passed() && self.environment.as_ref().is_some_and(|own| own != environment)
    }

    pub fn saw_other_refs(&self, now: Option<&Hash>) -> bool {
        self.refs.as_ref().zip(now).is_some_and(|(then, now)| then != now)
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.outcome, CheckOutcome::NotStarted(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredOutcome", into = "StoredOutcome")]
pub enum CheckOutcome {
    Passed,
    /// With how, as the rest of a sentence that starts with the check.
    Failed(String),
    /// With the cause. It is the environment's fault, and says nothing of the tests.
    NotStarted(String),
    /// With the cause. An optional check that can say nothing of any change.
    LeftOut(String),
}

/// The rest of a sentence that starts with the check.
impl std::fmt::Display for CheckOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Failed(how) => f.write_str(how),
            Self::NotStarted(cause) => write!(f, "did not start, because {cause}"),
            Self::LeftOut(cause) => write!(f, "is left out, because {cause}"),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct StoredOutcome {
    /// How it failed, as the rest of a sentence that starts with the check. Absent for a pass.
    failure: Option<String>,
    /// Then `failure` is why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    left_out: bool,
}

impl StoredOutcome {
    /// Part of the journal's format, whatever words are shown.
    const NOT_STARTED: &str = "did not start, because ";
}

impl From<StoredOutcome> for CheckOutcome {
    fn from(stored: StoredOutcome) -> Self {
        let Some(failure) = stored.failure else { return Self::Passed };
        match failure.strip_prefix(StoredOutcome::NOT_STARTED) {
            _ if stored.left_out => Self::LeftOut(failure),
            Some(cause) => Self::NotStarted(cause.to_owned()),
            None => Self::Failed(failure),
        }
    }
}

impl From<CheckOutcome> for StoredOutcome {
    fn from(outcome: CheckOutcome) -> Self {
        let left_out = matches!(outcome, CheckOutcome::LeftOut(_));
        let failure = match outcome {
            CheckOutcome::Passed => None,
            CheckOutcome::Failed(how) | CheckOutcome::LeftOut(how) => Some(how),
            CheckOutcome::NotStarted(cause) => Some(format!("{}{cause}", Self::NOT_STARTED)),
        };
        Self { failure, left_out }
    }
}

/// The user's word that what fails on the target in a check need not pass. It holds for that definition only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub check: String,
    pub definition: Hash,
    /// It was given for tests that failed by name, and never comes to cover the whole check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_tests: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub role: RoleName,
    pub digest: Digest,
    pub task: Hash,
    pub session: SessionId,
    pub sandbox: SandboxKind,
    pub findings: Vec<Finding>,
    /// The open findings that the reviewer was shown.
    pub considered: Vec<FindingId>,
    pub resolved: Vec<FindingId>,
    /// Those on which it heard the builder's answer. One that it resolves is withdrawn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disputed: Vec<FindingId>,
    /// Its word on the target's tests failing on the new code. Absent if it was not asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepts_changed_tests: Option<bool>,
}

impl Verdict {
    pub fn withdrawn(&self) -> impl Iterator<Item = &FindingId> {
        self.disputed.iter().filter(|id| self.resolved.contains(id))
    }

    pub fn passes(&self) -> bool {
        !self.findings.iter().any(Finding::is_blocking)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: FindingId,
    /// The role that raised it; absent for the user's own comment.
    pub role: Option<RoleName>,
    pub digest: Digest,
    #[serde(flatten)]
    pub objection: Objection,
}

impl Finding {
    pub fn is_blocking(&self) -> bool {
        self.objection.severity == Severity::Blocking
    }

    /// Whether a review by `role` can resolve it.
    pub fn is_for(&self, role: &RoleName) -> bool {
        self.role.as_ref().is_none_or(|raiser| raiser == role)
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Objection { summary, path, line, .. } = &self.objection;
        match (path, line) {
            (Some(path), Some(line)) => write!(f, "{} at {path}:{line}: {summary}", self.id),
            (Some(path), None) => write!(f, "{} in {path}: {summary}", self.id),
            (None, _) => write!(f, "{}: {summary}", self.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objection {
    pub severity: Severity,
    pub summary: String,
    pub path: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocking,
    Note,
}

/// The user's word on one digest, for the reasons that stood when it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub digest: Digest,
    pub covers: Vec<(Code, String)>,
}
