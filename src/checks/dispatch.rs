//! Getting a job its turn.

use super::assignment::Assignment;
use super::job::{CheckJob, CheckRun};
use super::runner::CheckRunner;
use super::slots::{Demand, Place, Priority, Purpose, Turn};
use crate::Result;
use crate::model::{Check, Hash};

impl CheckRunner<'_> {
    /// Waits for a slot in one of `places`, and there for a worker.
    pub(super) fn turn(
        &self,
        work: &Hash,
        check: &Check,
        places: Vec<(Place, usize)>,
        priority: Priority,
    ) -> Result<Turn<Assignment<'_>>> {
        let demand = Demand { work: work.clone(), exclusive: check.exclusive.clone(), priority, places };
        Ok(match self.slots.take(demand, self.stop)? {
            Turn::Ours(slot) => Turn::Ours(Assignment::new(slot, &self.executors, check, self.stop)?),
            Turn::Shared(run) => Turn::Shared(run),
        })
    }

    /// For a trial of some tests, a repeat or mutants, whose result is not remembered.
    pub(super) fn run_once(&self, job: &CheckJob, places: Vec<(Place, usize)>) -> Result<CheckRun> {
        let CheckJob { tree, onto, check, tests, rounds, mutants, .. } = job;
        let definition = self.policy.definition(check);
        let environment = self.executor.environment_id()?;
        let work = Hash::of(format!("{tree} {onto} {definition} {environment} {tests:?} {rounds:?} {mutants:?}"));
        self.fill_build_cache(tree, check)?;
        let purpose = if rounds.most > 1 || !mutants.is_empty() { Purpose::Repeat } else { Purpose::Trial };
        match self.turn(&work, check, places, Priority { purpose, ..self.priority })? {
            Turn::Shared(run) => Ok(CheckRun::clone(&run)),
            Turn::Ours(mut assignment) => assignment.run(job, &*self.executor).inspect(|run| assignment.finish(run)),
        }
    }
}
