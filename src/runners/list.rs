//! The tests of one run, by name.

use serde::{Deserialize, Serialize};

use crate::model::TestCounts;

/// A run with more is not counted.
const MOST_TESTS: usize = 1_000_000;
/// In bytes, for each part of a test's name.
const LONGEST_NAME: usize = 300;
/// In bytes, for one failed test.
pub const LONGEST_OUTPUT: usize = 8 << 10;
/// Of so many failed tests the output is kept.
const MOST_OUTPUTS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestId {
    /// Where it is: its file or package, and the groups that it is in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suite: String,
    /// As its source has it.
    pub name: String,
    /// What tells one case of a parametrised test from the others.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub case: String,
    /// How many tests before it have all of that in common.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub copy: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl TestId {
    pub fn new(suite: &str, name: &str, case: &str) -> Self {
        Self { suite: suite.to_owned(), name: name.to_owned(), case: case.to_owned(), copy: 0 }
    }

    /// Puts it within `outer` too.
    pub fn nest_in(&mut self, outer: &str) {
        self.suite = match (outer, self.suite.as_str()) {
            (only, "") | ("", only) => only.to_owned(),
            (outer, inner) => format!("{outer}::{inner}"),
        };
        self.suite.truncate(self.suite.floor_char_boundary(LONGEST_NAME));
    }
}

impl std::fmt::Display for TestId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.suite.is_empty() {
            write!(f, "{}::", self.suite)?;
        }
        f.write_str(&self.name)?;
        if !self.case.is_empty() {
            write!(f, "[{}]", self.case)?;
        }
        if self.copy > 0 {
            write!(f, " #{}", self.copy + 1)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    /// Also one that is expected to fail.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    #[serde(flatten)]
    pub id: TestId,
    pub status: Status,
    /// Only of one that failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

/// Tests as they are read, within bounds.
#[derive(Default)]
pub struct Draft {
    pub tests: Vec<Test>,
    outputs: usize,
    is_overfull: bool,
}

impl Draft {
    pub fn add(&mut self, mut id: TestId, status: Status, output: &str) {
        if self.tests.len() >= MOST_TESTS {
            self.is_overfull = true;
            return;
        }
        for part in [&mut id.suite, &mut id.name, &mut id.case] {
            part.truncate(part.floor_char_boundary(LONGEST_NAME));
            part.shrink_to_fit();
        }
        self.tests.push(Test { id, status, output: String::new() });
        self.add_output(self.tests.len() - 1, output);
    }

    /// It is dropped unless the test at `position` failed and there is room.
    pub fn add_output(&mut self, position: usize, output: &str) {
        let Some(test) = self.tests.get_mut(position).filter(|test| test.status == Status::Failed) else { return };
        if test.output.is_empty() && !output.is_empty() {
            self.outputs += 1;
            if self.outputs > MOST_OUTPUTS {
                return;
            }
        }
        let room = LONGEST_OUTPUT.saturating_sub(test.output.len());
        if output.len() > room {
            test.output += &crate::text::excerpt(output, room);
        } else {
            test.output += output;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.is_overfull |= other.is_overfull;
        for Test { id, status, output } in other.tests {
            self.add(id, status, &output);
        }
    }

    /// Nothing if there were too many.
    pub fn finish(mut self) -> Option<TestList> {
        // So that the order in which they ran does not decide which of two namesakes is which.
        self.tests.sort_by(|one, other| (&one.id, one.status).cmp(&(&other.id, other.status)));
        for namesakes in self.tests.chunk_by_mut(|one, next| one.id == next.id) {
            for (copy, test) in namesakes.iter_mut().enumerate() {
                test.id.copy = copy;
            }
        }
        (!self.is_overfull).then_some(TestList(self.tests))
    }
}

/// In the order of their ids, each of which it has once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestList(Vec<Test>);

impl TestList {
    pub fn ids(&self) -> impl Iterator<Item = &TestId> {
        self.0.iter().map(|test| &test.id)
    }

    pub fn with(&self, status: Status) -> impl Iterator<Item = &TestId> {
        self.0.iter().filter(move |test| test.status == status).map(|test| &test.id)
    }

    pub fn status(&self, id: &TestId) -> Option<Status> {
        let position = self.0.binary_search_by(|test| test.id.cmp(id)).ok()?;
        Some(self.0[position].status)
    }

    /// Each failed test with its own output.
    pub fn failures(&self) -> impl Iterator<Item = (&TestId, &str)> {
        self.0.iter().filter(|test| test.status == Status::Failed).map(|test| (&test.id, test.output.as_str()))
    }

    pub fn counts(&self) -> TestCounts {
        TestCounts {
            passed: self.with(Status::Passed).count(),
            failed: self.with(Status::Failed).count(),
            skipped: self.with(Status::Skipped).count(),
        }
    }

    /// With no key or token in any name or output.
    pub fn redacted(self) -> Self {
        let mut draft = Draft::default();
        for Test { id, status, output } in self.0 {
            let [suite, name, case, output] =
                [&id.suite, &id.name, &id.case, &output].map(|it| crate::secrets::redact(it));
            draft.add(TestId::new(&suite, &name, &case), status, &output);
        }
        draft.finish().unwrap_or_default()
    }
}

/// Some of a check's tests. Each runner goes by whichever of the two it can, so more than these may run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub tests: Vec<TestId>,
    /// The files that hold them, from the root of the repository.
    pub files: Vec<String>,
}
