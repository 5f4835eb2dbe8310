//! Getting a job run: waiting for its slot, and running it again where the first try says nothing of its tree.

use super::job::{CheckJob, CheckRun};
use super::runner::CheckRunner;
use super::slots::{Demand, Place, Priority, Purpose, Slot, Turn};
use crate::Result;
use crate::model::{Check, Hash};

impl CheckRunner<'_> {
    pub(super) fn turn(&self, work: &Hash, check: &Check, priority: Priority) -> Result<Turn<'_>> {
        let processors = std::thread::available_parallelism().map_or(2, |count| count.get().max(2));
        let places = vec![(Place::Here, self.policy.limits.checks.unwrap_or(processors))];
        let demand = Demand { work: work.clone(), exclusive: check.exclusive.clone(), priority, places };
        self.slots.take(demand, self.stop)
    }

    pub(super) fn execute(&self, slot: &mut Slot, job: &CheckJob) -> Result<CheckRun> {
        let run = self.executor.run(job)?;
        if !(run.has_timed_out && slot.has_had_company()) {
            return Ok(run);
        }
        slot.wait_until_alone(self.stop)?;
        let mut run = self.executor.run(job)?;
        run.log.insert_str(0, "supervisor: it timed out beside other checks, so it was run again alone\n");
        Ok(run)
    }

    /// For a trial of some tests, a repeat or mutants, whose result is not remembered.
    pub(super) fn run_once(&self, job: &CheckJob) -> Result<CheckRun> {
        let CheckJob { tree, onto, check, tests, rounds, mutants, .. } = job;
        let definition = self.policy.definition(check);
        let environment = self.executor.environment_id()?;
        let work = Hash::of(format!("{tree} {onto} {definition} {environment} {tests:?} {rounds:?} {mutants:?}"));
        self.fill_build_cache(tree, check)?;
        let purpose = if rounds.most > 1 || !mutants.is_empty() { Purpose::Repeat } else { Purpose::Trial };
        match self.turn(&work, check, Priority { purpose, ..self.priority })? {
            Turn::Shared(run) => Ok(CheckRun::clone(&run)),
            Turn::Ours(mut slot) => self.execute(&mut slot, job).inspect(|run| slot.share(run)),
        }
    }
}
