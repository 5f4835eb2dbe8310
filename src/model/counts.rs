//! What is known of a check's tests. A suite may have 100,000, so events hold counts and a few names, and lists are blobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Hash, Placement, SandboxKind};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl TestCounts {
    pub fn total(self) -> usize {
        self.passed + self.failed + self.skipped
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CountedTests {
    #[serde(flatten)]
    pub counts: TestCounts,
    /// Every test by name, stored by its hash.
    pub list: Hash,
}

/// How many there are, and the first few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestNames {
    pub count: usize,
    pub first: Vec<String>,
}

impl TestNames {
    const MOST: usize = 8;

    pub fn of<T: ToString>(all: impl IntoIterator<Item = T>) -> Self {
        let mut all = all.into_iter();
        let first: Vec<_> = all.by_ref().take(Self::MOST).map(|name| name.to_string()).collect();
        Self { count: first.len() + all.count(), first }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// How many are not among the first.
    pub fn unnamed(&self) -> usize {
        self.count.saturating_sub(self.first.len())
    }
}

impl std::fmt::Display for TestNames {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.first.join(", "))?;
        match self.unnamed() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// A check's tests on a candidate, against the same check's on the commit that it would land on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TestComparison {
    /// Absent if they could not be counted there.
    pub on_target: Option<TestCounts>,
    /// How many pass that did not run there, and are not old ones renamed, moved or parametrised.
    pub new: usize,
    /// They pass there, and no longer run.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: TestNames,
    /// They fail, and do not there.
    #[serde(skip_serializing_if = "is_default")]
    pub newly_failing: TestNames,
    /// They fail on both sides.
    #[serde(skip_serializing_if = "is_default")]
    pub still_failing: TestNames,
    /// They fail, and the change added or edited them.
    #[serde(skip_serializing_if = "is_default")]
    pub own_failing: TestNames,
    /// The files whose source gains tests.
    #[serde(skip_serializing_if = "is_default")]
    pub adds_tests_in: TestNames,
    /// The target's source defines tests. It is looked at only when the check has none.
    #[serde(skip_serializing_if = "is_default")]
    pub has_test_files: bool,
}

/// A change's new tests, run again and again. It is a fact about the diff, and outlasts a move of the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repetition {
    pub check: String,
    pub digest: Digest,
    pub definition: Hash,
    pub sandbox: SandboxKind,
    #[serde(flatten)]
    pub placement: Placement,
    /// How often they ran. If none is unsteady, only the rounds in which all passed count.
    pub rounds: usize,
    /// They both passed and failed.
    pub unsteady: TestNames,
    pub log: Hash,
    pub millis: u64,
}

/// A check's tests, as the gate tells of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestSummary {
    /// Absent if they could not be counted.
    pub counts: Option<TestCounts>,
    pub new: usize,
    /// Absent if the target's could not be counted.
    pub lost: Option<usize>,
    /// How often the new ones were repeated.
    pub repeats: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fails_only_as_the_target_does: bool,
}

/// As in "412 passed, 3 new, 0 lost".
impl std::fmt::Display for TestSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::new();
        match self.counts {
            None => parts.push("its tests could not be counted".to_owned()),
            Some(counts) if counts.total() == 0 => parts.push("it has no tests".to_owned()),
            Some(TestCounts { passed, failed, skipped }) => {
                parts.push(format!("{passed} passed"));
                parts.extend((failed > 0).then(|| format!("{failed} failed")));
                parts.extend((skipped > 0).then(|| format!("{skipped} skipped")));
                parts.push(format!("{} new", self.new));
            }
        }
        let has_tests = self.counts.is_some_and(|counts| counts.total() > 0);
        match self.lost {
            Some(lost) if has_tests || lost > 0 => parts.push(format!("{lost} lost")),
            None if has_tests => parts.push("the target's not counted".to_owned()),
            _ => {}
        }
        f.write_str(&parts.join(", "))?;
        match self.repeats {
            0 => Ok(()),
            repeats => write!(f, "; the new repeated {}", crate::text::counted(repeats, "time")),
        }
    }
}
