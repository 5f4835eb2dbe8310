//! Trials: a change's checks, run with the tests of one side of its diff and the code of the other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckResult, TreeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Trial {
    /// On the change's code. If they fail, it has changed what they pinned.
    TargetsTests,
    /// On the target's code. If they pass, they prove nothing of the change.
    NewTests,
}

impl Trial {
    /// What it calls a run of `check`.
    pub fn name(self, check: &str) -> String {
        match self {
            Self::TargetsTests => format!("{check} with the target's tests"),
            Self::NewTests => format!("{check} with only the change's tests"),
        }
    }
}

/// The tree for a trial.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialTree {
    pub trial: Trial,
    pub tree: TreeId,
    /// The files that call for it.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialResult {
    pub trial: Trial,
    /// Its digest is the change's, and its tree the trial's.
    #[serde(flatten)]
    pub result: CheckResult,
    /// The new tests failed, but so does the check without them.
    pub fails_anyway: bool,
}

/// What a trial came to, over all the checks that run tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialItem {
    pub trial: Trial,
    pub outcome: TrialOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    Missing,
    /// The target's tests pass, or the new ones fail.
    Holds,
    DoesNotHold,
    /// It does not hold, and a reviewer has accepted that.
    Accepted,
    /// It does not hold, and the user has approved that.
    Approved,
}

impl TrialItem {
    pub const BROKEN_TESTS: Self = Self { trial: Trial::TargetsTests, outcome: TrialOutcome::DoesNotHold };
}

impl std::fmt::Display for TrialItem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use TrialOutcome::*;
        let fact = match (self.trial, self.outcome) {
            (Trial::TargetsTests, Missing) => "the target's tests have not run on the new code",
            (Trial::TargetsTests, Holds) => "the target's tests pass on the new code",
            (Trial::TargetsTests, _) => "the target's tests fail on the new code",
            (Trial::NewTests, Missing) => "the change's tests have not run without it",
            (Trial::NewTests, Holds) => "the change's tests fail before it and pass after",
            (Trial::NewTests, _) => "the change's tests are not shown to fail without it",
        };
        match self.outcome {
            Accepted => write!(f, "{fact}, which a reviewer has accepted"),
            Approved => write!(f, "{fact}, which the user has approved"),
            _ => f.write_str(fact),
        }
    }
}
