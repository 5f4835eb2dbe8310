//! What two lists of tests say about the change between them.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::edits::TestEdits;
use super::list::{Selection, Status, TestId, TestList};
use crate::model::{TestComparison, TestNames};

/// A check's tests on a candidate, against the same check's on the target.
pub struct Comparison {
    /// They pass on the target and no longer run, under any name.
    pub lost: Vec<TestId>,
    /// They pass, and the target has them under no name.
    pub new: Vec<TestId>,
    /// The change's own: those that it added or edited, and that ran.
    pub own: Selection,
    /// They pass on the target, and fail now.
    broken: Vec<TestId>,
    summary: TestComparison,
}

impl Comparison {
    /// Without the target's list, only the source says which tests are the change's.
    pub fn new(on_target: Option<&TestList>, now: &TestList, edits: &TestEdits) -> Self {
        let no_tests = TestList::default();
        let before = on_target.unwrap_or(&no_tests);
        let written = edits.written_names();
        let is_written = |test: &TestId| written.contains(test.name.as_str());
        let has_arrived = |test: &TestId| match on_target {
            Some(before) => before.status(test).is_none_or(|status| status == Status::Skipped),
            None => is_written(test),
        };

        let mut new: Vec<_> = now.with(Status::Passed).filter(|test| has_arrived(test)).collect();
        let arrived = new.len();
        let mut lost: Vec<_> = before.with(Status::Passed).filter(|test| now.status(test).is_none()).collect();
        excuse(&mut lost, &mut new, now, edits);
        lost.extend(before.with(Status::Passed).filter(|test| now.status(test) == Some(Status::Skipped)));

        let ran = now.with(Status::Passed).chain(now.with(Status::Failed));
        let own: Vec<_> = ran.filter(|test| has_arrived(test) || is_written(test)).cloned().collect();
        let newly_failing = now.with(Status::Failed).filter(|test| before.status(test) != Some(Status::Failed));
        let adds_tests_in = TestNames::of(edits.files_with_added_tests());
        // A file that could not be loaded is reported as a test that the target lacks, and is not the change's for that.
        let is_own = |test: &&TestId| is_written(test) || has_arrived(test) && !adds_tests_in.is_empty();
        let summary = TestComparison {
            on_target: on_target.map(TestList::counts),
            arrived,
            new: new.len(),
            newly_failing: TestNames::of(newly_failing),
            own_failing: TestNames::of(now.with(Status::Failed).filter(is_own)),
            adds_tests_in,
            ..TestComparison::default()
        };
        Self {
            lost: lost.into_iter().cloned().collect(),
            new: new.into_iter().cloned().collect(),
            own: Selection { tests: own, files: edits.written_files() },
            broken: before
                .with(Status::Passed)
                .filter(|test| now.status(test) == Some(Status::Failed))
                .cloned()
                .collect(),
            summary,
        }
    }

    /// What the gate goes by. In a check that passed all the same, a test that has begun to fail is as good as lost.
    pub fn into_summary(mut self, has_passed: bool) -> TestComparison {
        if has_passed {
            self.lost.append(&mut self.broken);
        }
        TestComparison { lost: TestNames::of(&self.lost), ..self.summary }
    }
}

/// Takes out of `gone` the tests that were moved, renamed or parametrised, and out of `arrived` what they became.
fn excuse<'a>(gone: &mut Vec<&'a TestId>, arrived: &mut Vec<&'a TestId>, now: &TestList, edits: &TestEdits) {
    let arrived_names: HashSet<_> = arrived.iter().map(|test| test.name.clone()).collect();
    // Another case of the same test; then moved; then with a number, such as a time or a port, in its name.
    pair_off(gone, arrived, |test| Some((&test.suite, &test.name)));
    pair_off(gone, arrived, |test| Some(&test.name));
    pair_off(gone, arrived, |test| {
        (!edits.knows(&test.name)).then(|| (&test.suite, test.name.replace(|c: char| c.is_ascii_digit(), "")))
    });
    if !edits.alters_tests() {
        return;
    }

    // It has fewer cases than it had.
    let passing: HashSet<_> = now.with(Status::Passed).map(|test| (&test.suite, &test.name)).collect();
    gone.retain(|test| {
        let goes_on = passing.contains(&(&test.suite, &test.name)) || arrived_names.contains(&test.name);
        test.case.is_empty() || !goes_on
    });

    // Its source lives on under another name, or under one that is made as it runs.
    let has_made_names = arrived_names.iter().any(|name| !edits.knows(name));
    let mut successors: HashMap<&str, Vec<&str>> = HashMap::new();
    for test in gone.iter() {
        successors.entry(&test.name).or_insert_with(|| edits.successors(&test.name));
    }
    gone.retain(|test| {
        let runs = |name: &&str| has_made_names || arrived_names.contains(*name);
        !successors[test.name.as_str()].iter().any(runs)
    });
    let renamed: HashSet<_> = successors.into_values().filter_map(|names| names.first().copied()).collect();
    arrived.retain(|test| !renamed.contains(test.name.as_str()));

    // Neither name is in the source, so only their number can be compared.
    pair_off(gone, arrived, |test| (!edits.knows(&test.name)).then_some(()));
}

/// Takes out of both lists as many pairs as there are with the same `key`.
fn pair_off<'a, K: Eq + Hash>(
    gone: &mut Vec<&'a TestId>,
    arrived: &mut Vec<&'a TestId>,
    key: impl Fn(&'a TestId) -> Option<K>,
) {
    let tally = |tests: &[&'a TestId]| {
        let mut tally = HashMap::new();
        for key in tests.iter().filter_map(|test| key(test)) {
            *tally.entry(key).or_insert(0usize) += 1;
        }
        tally
    };
    let partners = [tally(arrived), tally(gone)];
    for (tests, mut partners) in [gone, arrived].into_iter().zip(partners) {
        tests.retain(|test| match key(test).and_then(|key| partners.get_mut(&key)) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => true,
        });
    }
}

/// The tests that pass on the candidate, and fail in the `trial` of the change's tests on the target's code.
///
/// One that the trial could not compile or load counts as failing, if it is the change's `own` or the change has none.
pub fn failing_before(own: &Selection, now: &TestList, trial: &TestList, on_target: Option<&TestList>) -> TestNames {
    let fails_anyway = |test: &TestId| on_target.is_some_and(|list| list.status(test) == Some(Status::Failed));
    let own: HashSet<_> = own.tests.iter().collect();
    let is_no_test = |test: &TestId| now.status(test).is_none() && !fails_anyway(test);
    let has_load_failure = trial.with(Status::Failed).any(is_no_test);
    TestNames::of(now.with(Status::Passed).filter(|test| match trial.status(test) {
        Some(Status::Failed) => own.contains(test) || !fails_anyway(test),
        Some(_) => false,
        None => has_load_failure && (own.is_empty() || own.contains(test)),
    }))
}

/// Those of `tests` that both pass and fail over `rounds` in one checkout.
///
/// One that fails from the first round on may need a test that was not selected, and one that fails from the second on
/// may trip over what the first left behind. Neither is chance.
pub fn unsteady<'a>(tests: &'a [TestId], rounds: &[TestList]) -> Vec<&'a TestId> {
    let is_unsteady = |test: &&TestId| {
        let statuses: Vec<_> = rounds.iter().filter_map(|round| round.status(test)).collect();
        statuses.contains(&Status::Failed) && statuses.iter().skip(1).any(|status| *status == Status::Passed)
    };
    tests.iter().filter(is_unsteady).collect()
}
