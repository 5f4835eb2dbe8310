//! Reading a runner's own output by its line patterns.

use std::collections::HashMap;

use super::list::{Draft, LONGEST_OUTPUT, Status, TestId};
use super::table::{LineRules, Meaning, Runner, group};

/// Of so many tests that have no result yet, the output is held.
const MOST_RUNNING: usize = 1000;

pub struct LineReader {
    runner: &'static Runner,
    rules: &'static LineRules,
    draft: Draft,
    has_shown_sign: bool,
    is_stopped: bool,
    says_some_passed: bool,
    says_failed: usize,
    suite: String,
    /// How many tests have been given a suite from below.
    placed: usize,
    /// Whose output the next lines are.
    speaker: Option<TestId>,
    /// What has come since the last match, and is of no test that is known yet.
    since_match: String,
    /// The output of tests that have no result yet.
    early_output: HashMap<TestId, String>,
    /// Where in the draft each failed test is, by its name as it was printed.
    failed: HashMap<TestId, usize>,
}

/// What one reader made of a check's output.
pub enum Reading {
    /// Its runner did not run.
    Nothing,
    /// Its runner ran tests, and did not name them.
    Unnamed,
    Tests(Draft),
}

impl LineReader {
    pub fn new(runner: &'static Runner) -> Option<Self> {
        Some(Self {
            runner,
            rules: runner.lines.as_ref()?,
            draft: Draft::default(),
            has_shown_sign: false,
            is_stopped: false,
            says_some_passed: false,
            says_failed: 0,
            suite: String::new(),
            placed: 0,
            speaker: None,
            since_match: String::new(),
            early_output: HashMap::new(),
            failed: HashMap::new(),
        })
    }

    pub fn read(&mut self, line: &str) {
        let regex = self.rules.patterns.regex();
        if !regex.is_match(line) {
            return self.keep_as_output(line);
        }
        let mut captures = regex.create_captures();
        regex.captures(line, &mut captures);
        let Some(meanings) = captures.pattern().map(|rule| &self.rules.meanings[rule.as_usize()]) else { return };
        let [suite, name, case] = ["suite", "name", "case"].map(|part| group(&captures, line, part));
        let printed = TestId::new("", name, case);
        self.speaker = None;
        let above = std::mem::take(&mut self.since_match);
        for meaning in meanings {
            match meaning {
                Meaning::Sign => {
                    self.has_shown_sign = true;
                    self.is_stopped = false;
                }
                Meaning::SomePassed => self.says_some_passed = true,
                Meaning::Failures => self.says_failed = self.says_failed.saturating_add(name.parse().unwrap_or(0)),
                Meaning::FailedAbove => {
                    if let Some(test) = self.draft.tests.last_mut() {
                        test.status = Status::Failed;
                        self.draft.add_output(self.draft.tests.len() - 1, &above);
                    }
                }
                Meaning::Output => self.speaker = Some(printed.clone()),
                _ if self.is_stopped => {}
                Meaning::OutputAbove => self.draft.add_output(self.draft.tests.len().saturating_sub(1), &above),
                Meaning::Stop => self.is_stopped = true,
                Meaning::Passed => self.add(suite, &printed, Status::Passed),
                Meaning::Failed => self.add(suite, &printed, Status::Failed),
                Meaning::Skipped => self.add(suite, &printed, Status::Skipped),
                Meaning::Suite => {
                    self.suite = format!("{name} {suite}").trim().to_owned();
                    self.failed.clear();
                }
                Meaning::SuiteAbove => {
                    for test in &mut self.draft.tests[self.placed..] {
                        test.id.nest_in(suite);
                    }
                    self.placed = self.draft.tests.len();
                    self.failed.clear();
                }
            }
        }
    }

    fn add(&mut self, suite: &str, printed: &TestId, status: Status) {
        let nested = self.runner.nesting.as_ref().and_then(|divider| printed.name.rsplit_once(divider));
        let (groups, name) = nested.unwrap_or(("", &printed.name));
        // A doctest of a whole file has no name of its own.
        let name = if name.is_empty() { suite } else { name };
        let mut id = TestId::new(groups, name, &printed.case);
        id.nest_in(suite);
        id.nest_in(&self.suite);
        if status == Status::Failed && self.failed.len() < MOST_RUNNING {
            self.failed.insert(printed.clone(), self.draft.tests.len());
        }
        let output = self.early_output.remove(printed).unwrap_or_default();
        self.draft.add(id, status, &output);
    }

    fn keep_as_output(&mut self, line: &str) {
        let Some(speaker) = &self.speaker else {
            if self.since_match.len() < LONGEST_OUTPUT {
                self.since_match.extend([line, "\n"]);
            }
            return;
        };
        let line = format!("{line}\n");
        if let Some(position) = self.failed.get(speaker) {
            self.draft.add_output(*position, &line);
        } else if self.early_output.len() < MOST_RUNNING {
            let output = self.early_output.entry(speaker.clone()).or_default();
            if output.len() + line.len() <= LONGEST_OUTPUT {
                *output += &line;
            }
        }
    }

    pub fn finish(self) -> Reading {
        if !self.has_shown_sign {
            return Reading::Nothing;
        }
        let failed = self.draft.tests.iter().filter(|test| test.status == Status::Failed).count();
        if self.says_some_passed && failed == self.draft.tests.len() || failed < self.says_failed {
            tracing::debug!(runner = self.runner.name, "does not name the tests that it counts");
            return Reading::Unnamed;
        }
        Reading::Tests(self.draft)
    }
}
