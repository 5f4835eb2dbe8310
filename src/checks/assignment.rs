//! A job's hold on a place, and on a worker if that is elsewhere. It moves on when a place fails it.

use super::job::{CheckExecutor, CheckJob, CheckRun};
use super::remote::{Executors, RemoteExecutor};
use super::slots::{Place, Slot};
use crate::model::Check;
use crate::os::Stop;
use crate::{Problem, Result, text};

/// A job gives an executor up when so many of its workers have been lost under it.
const MOST_LOSSES: usize = 3;

pub(super) struct Assignment<'a> {
    /// It is dropped before the slot, so that the next job finds it free.
    worker: Option<RemoteExecutor<'a>>,
    slot: Slot<'a>,
    executors: &'a Executors<'a>,
    stop: &'a Stop,
    losses: usize,
    /// Why the job has had to move, for the top of its log.
    setbacks: Vec<String>,
}

impl<'a> Assignment<'a> {
    /// Waits for a worker, if the slot is an executor's.
    pub fn new(slot: Slot<'a>, executors: &'a Executors<'a>, check: &Check, stop: &'a Stop) -> Result<Self> {
        let mut assignment = Self { worker: None, slot, executors, stop, losses: 0, setbacks: Vec::new() };
        assignment.find_worker(check)?;
        Ok(assignment)
    }

    fn find_worker(&mut self, check: &Check) -> Result<()> {
        self.worker = None;
        while let (None, Place::Executor(name)) = (&self.worker, self.slot.place().clone()) {
            match self.executors.worker(&name, check, || self.slot.move_here_if_free()) {
                Ok(worker) => self.worker = worker,
                Err(problem) => self.leave(&name, problem)?,
            }
        }
        Ok(())
    }

    /// Waits for a slot in another of the job's places. If it has none, `problem` is the end of it.
    fn leave(&mut self, executor: &str, problem: Problem) -> Result<()> {
        if problem.is_stop() {
            return Err(problem);
        }
        self.worker = None;
        self.losses = 0;
        self.note(executor, &problem);
        if self.slot.has_other_places() {
            return self.slot.move_elsewhere(self.stop);
        }
        self.setbacks.dedup();
        Err(Problem::new(format!("the check could not be run: {}", self.setbacks.join("\n")), problem.next))
    }

    fn note(&mut self, executor: &str, problem: &Problem) {
        tracing::debug!(executor, cause = problem.cause, "an executor failed a job");
        self.setbacks.push(format!("the executor `{}` failed: {}", text::inline(executor), problem.cause));
    }

    /// `here` is for a slot on this machine.
    pub fn run(&mut self, job: &CheckJob, here: &dyn CheckExecutor) -> Result<CheckRun> {
        let mut run = loop {
            let (Some(worker), Place::Executor(name)) = (&self.worker, self.slot.place().clone()) else {
                break self.run_here(job, here)?;
            };
            match worker.run(job) {
                Ok(run) => break run,
                Err(problem) if problem.is_stop() || self.losses + 1 == MOST_LOSSES => self.leave(&name, problem)?,
                Err(problem) => {
                    self.losses += 1;
                    self.note(&name, &problem);
                }
            }
            self.find_worker(&job.check)?;
        };
        let notes: String = self.setbacks.iter().map(|it| format!("supervisor: {}\n", text::inline(it))).collect();
        run.log.insert_str(0, &notes);
        Ok(run)
    }

    fn run_here(&mut self, job: &CheckJob, here: &dyn CheckExecutor) -> Result<CheckRun> {
        let run = here.run(job)?;
        if !(run.has_timed_out && self.slot.has_had_company()) {
            return Ok(run);
        }
        self.setbacks.push("it timed out beside other checks, so it was run again alone".to_owned());
        self.slot.wait_until_alone(self.stop)?;
        here.run(job)
    }

    /// Gives `run` to all who wait to do the same work.
    pub fn finish(self, run: &CheckRun) {
        drop(self.worker);
        self.slot.share(run);
    }
}
