//! Trials: a change's checks, run with the tests of one side of its diff and the code of the other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::counts::is_default;
use super::{CheckResult, TestNames, TreeId};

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
    /// It failed, but so does the check on the target.
    pub fails_anyway: bool,
    /// The tests that fail because of what the trial exchanged. Absent if they could not be counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<TestNames>,
}

impl TrialResult {
    /// Whether the target's tests pass, or the new ones fail.
    pub fn holds(&self) -> bool {
        match (self.trial, &self.failing) {
            (Trial::TargetsTests, _) => self.result.has_passed() || self.fails_anyway,
            (Trial::NewTests, Some(failing)) => !failing.is_empty(),
            (Trial::NewTests, None) => !self.result.has_passed() && self.result.has_started() && !self.fails_anyway,
        }
    }
}

/// What a trial came to, over all the checks that run tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrialItem {
    pub trial: Trial,
    pub outcome: TrialOutcome,
    /// Those that fail in it, as far as they could be counted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tests: TestNames,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    /// It has not run.
    Missing,
    /// The target's tests pass on the new code, or the new tests fail without it.
    Holds,
    /// The target's tests fail on the new code, or the new tests are not shown to fail without it.
    DoesNotHold,
    /// It does not hold, and a reviewer has accepted that.
    Accepted,
    /// It does not hold, and the user has approved that.
    Approved,
}

impl TrialItem {
    /// Whether the target's tests fail on the new code, and nobody has consented to that.
    pub fn has_broken_tests(&self) -> bool {
        self.trial == Trial::TargetsTests && self.outcome == TrialOutcome::DoesNotHold
    }
}

impl std::fmt::Display for TrialItem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use TrialOutcome::*;
        let fact = match (self.trial, self.outcome) {
            (Trial::TargetsTests, Missing) => "the target's tests have not run on the new code",
            (Trial::TargetsTests, Holds) => "the target's tests pass on the new code",
            (Trial::TargetsTests, _) => "the target's tests fail on the new code",
            (Trial::NewTests, Missing) => "the change's tests have not run without it",
            (Trial::NewTests, Holds) if self.tests.is_empty() => {
                "with the change's tests, which could not be counted, the checks fail before it and pass after"
            }
            (Trial::NewTests, Holds) => "the change's tests fail before it and pass after",
            (Trial::NewTests, _) => "the change's tests are not shown to fail without it",
        };
        f.write_str(fact)?;
        if !self.tests.is_empty() {
            write!(f, " ({})", self.tests)?;
        }
        match self.outcome {
            Accepted => f.write_str(", which a reviewer has accepted"),
            Approved => f.write_str(", which the user has approved"),
            _ => Ok(()),
        }
    }
}

/// What the trying of mutants is called while it runs. These names are part of the journal's format.
pub const NAME_OF_MUTANTS: &str = "faults in the changed lines";

/// What the repeating of a check's new tests is called while it runs.
pub fn name_of_repeats(check: &str) -> String {
    format!("{check}, repeating the new tests")
}
