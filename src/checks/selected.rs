//! Running only some of a check's tests, and reading the lists that runs leave.

use super::job::{CheckJob, CheckRun, Rounds, Tests};
use super::runner::{CheckRunner, Reuse};
use crate::Result;
use crate::journal::Blobs;
use crate::model::*;
use crate::runners::{Selection, Status, TestList};

/// Nothing if the check was not counted.
pub fn tests_of(result: &CheckResult, blobs: &Blobs) -> Result<Option<TestList>> {
    let Some(tests) = &result.tests else { return Ok(None) };
    Ok(Some(serde_json::from_slice(&blobs.bytes(&tests.list)?)?))
}

impl CheckRunner<'_> {
    /// Runs `check` on `tree`: only the tests of `selection` where its runner can select, and otherwise all of them.
    ///
    /// Nothing is remembered. Go by the tests in the answer, since a part of a suite can fail where the whole would not.
    pub fn run_selected(
        &self,
        onto: &CommitId,
        tree: &TreeId,
        check: &Check,
        selection: &Selection,
        rounds: Rounds,
    ) -> Result<CheckRun> {
        let tests = if selection.tests.is_empty() { Tests::All } else { Tests::Only(selection.clone()) };
        let job = CheckJob { tests, rounds, ..CheckJob::new(tree.clone(), onto.clone(), check.clone()) };
        let mut run = self.run_once(&job, self.executors.places_for(&job)?)?;
        self.record.note_refused_connections(std::mem::take(&mut run.refused_connections))?;
        Ok(run)
    }

    /// The result for `selection` on `diff`. It is that of the whole check if that is known, or if the part tells nothing.
    pub fn selected(
        &self,
        onto: &CommitId,
        diff: &Diff,
        check: &Check,
        selection: &Selection,
        reuse: Reuse,
    ) -> Result<CheckResult> {
        if selection.tests.is_empty() || reuse == Reuse::Allowed && self.remembered(onto, diff, check)?.is_some() {
            return self.latest(onto, diff, check, reuse);
        }
        let run = self.run_selected(onto, &diff.tree, check, selection, Rounds::ONCE)?;
        let tells = run.tests().is_some_and(|list| match run.outcome {
            CheckOutcome::Passed => selection.tests.iter().any(|test| list.status(test).is_some()),
            // Not, for one, a floor for coverage that only the whole suite reaches.
            _ => list.with(Status::Failed).next().is_some(),
        });
        if tells { self.result_of(run, diff, check) } else { self.latest(onto, diff, check, reuse) }
    }
}
