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
        let files_with_added_tests = edits.files_with_added_tests();
        let has_arrived = |test: &TestId| match on_target {
            // Node reports a file in which no test ran as a test that passed.
            _ if files_with_added_tests.iter().any(|path| test.name.ends_with(path)) => false,
            Some(before) => before.status(test).is_none_or(|status| status == Status::Skipped),
            None => is_written(test),
        };

        let mut new: Vec<_> = now.with(Status::Passed).filter(|test| has_arrived(test)).collect();
        let mut lost: Vec<_> = before.with(Status::Passed).filter(|test| now.status(test).is_none()).collect();
        excuse(&mut lost, &mut new, now, edits);
        lost.extend(before.with(Status::Passed).filter(|test| now.status(test) == Some(Status::Skipped)));

        let ran = now.with(Status::Passed).chain(now.with(Status::Failed));
        let own: Vec<_> = ran.filter(|test| has_arrived(test) || is_written(test)).cloned().collect();
        let (still_failing, newly_failing): (Vec<_>, Vec<_>) =
            now.with(Status::Failed).partition(|test| before.status(test) == Some(Status::Failed));
        let adds_tests_in = TestNames::of(&files_with_added_tests);
        // A file that could not be loaded is reported as a test that the target lacks, and is not the change's for that.
        let is_own = |test: &&TestId| is_written(test) || has_arrived(test) && !adds_tests_in.is_empty();
        let summary = TestComparison {
            on_target: on_target.map(TestList::counts),
            new: new.len(),
            newly_failing: TestNames::of(newly_failing),
            still_failing: TestNames::of(still_failing),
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
    // Another case of the same test; then moved; then with a number, such as a port or a UUID, in its name.
    pair_off(gone, arrived, |test| Some((&test.suite, &test.name)));
    pair_off(gone, arrived, |test| Some(&test.name));
    let is_made = |test: &TestId| !edits.knows(&test.name);
    pair_off(gone, arrived, |test| is_made(test).then(|| (&test.suite, without_numbers(&test.name))));
    if !edits.alters_tests() {
        return;
    }

    // It has fewer cases than it had.
    let passing: HashSet<_> = now.with(Status::Passed).map(|test| (&test.suite, &test.name)).collect();
    gone.retain(|test| {
        let goes_on = passing.contains(&(&test.suite, &test.name)) || arrived_names.contains(&test.name);
        test.case.is_empty() || !goes_on
    });

    excuse_renamed(gone, arrived, edits);
    // The edited source has neither name, so they may be made as it runs, from one pattern.
    pair_off(gone, arrived, |test| is_made(test).then(|| (&test.suite, words(&test.name).next())));
}

/// For those whose source lives on under another name. Each test or case that has arrived stands for one at most.
fn excuse_renamed<'a>(gone: &mut Vec<&'a TestId>, arrived: &mut Vec<&'a TestId>, edits: &TestEdits) {
    // Those with names that are made as they run are under `None`.
    let mut free: HashMap<Option<&str>, usize> = HashMap::new();
    for test in arrived.iter() {
        *free.entry(edits.knows(&test.name).then_some(&test.name)).or_default() += 1;
    }
    let mut take = |name| free.get_mut(&name).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    let mut renamed = HashSet::new();
    let mut is_excused = HashMap::new();
    gone.retain(|test| {
        !*is_excused.entry((&test.suite, &test.name)).or_insert_with(|| {
            let successors = edits.successors(&test.name);
            let by_name = successors.iter().find(|name| take(Some(**name)));
            renamed.extend(by_name.copied());
            by_name.is_some() || !successors.is_empty() && take(None)
        })
    });
    arrived.retain(|test| !renamed.contains(test.name.as_str()));
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric())
}

fn without_numbers(name: &str) -> String {
    let others = words(name).filter(|word| !word.chars().all(|c| c.is_ascii_hexdigit()));
    others.collect::<String>().replace(|c: char| c.is_ascii_digit(), "")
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
        // A round that has no result for it has crashed or hung.
        let statuses: Vec<_> = rounds.iter().map(|round| round.status(test).unwrap_or(Status::Failed)).collect();
        statuses.contains(&Status::Failed) && statuses.iter().skip(1).any(|status| *status == Status::Passed)
    };
    tests.iter().filter(is_unsteady).collect()
}
