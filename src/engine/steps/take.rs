//! From each step of the workflow to the code that carries it out.

use super::land::Attempt;
use super::land_options::LandOptions;
use crate::engine::Caller;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::lock;
use crate::project::Survey;
use crate::request::roles::assign_agent;
use crate::workflow::{self, Step};
use crate::{Problem, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The workflow is to be asked again.
    GoesOn,
    /// The change has halted or landed.
    AtRest,
}

impl ClaimedChange {
    /// `verify` gives no run.
    pub fn take(&self, step: Step, survey: &Survey, run: Option<&Run>) -> Result<Progress> {
        tracing::debug!(step = <&str>::from(&step));
        let change = &survey.change;
        let in_run = || run.ok_or_else(|| Problem::unforeseen("the change has no run"));
        let writer = || {
            workflow::writers(in_run()?, change).next().ok_or_else(|| Problem::unforeseen("the route has no writer"))
        };
        let delay = step.delay();
        if !delay.is_zero() {
            self.record(Event::Notice { text: format!("trying again in {}", humantime::format_duration(delay)) })?;
            if self.stop().is_requested_within(delay) {
                return Ok(Progress::GoesOn);
            }
        }
        match step {
            Step::Preflight => self.preflight(survey, in_run()?)?,
            Step::MakeWorktree => self.make_worktree()?,
            Step::Prepare => self.prepare(survey)?,
            Step::Read { role, .. } => {
                let run = in_run()?;
                self.read(survey, run, run.role(&role).ok_or_else(|| Problem::unforeseen("the run lacks the role"))?)?;
            }
            Step::OpenPlan => self.open_plan(in_run()?, &survey.config.policy)?,
            Step::Schedule => return self.schedule(in_run()?),
            Step::AskForPaths => {
                if let Some(request) = &change.inbox.path_request {
                    self.record(self.ask_for_paths(change, &writer()?.name, request, "")?)?;
                }
            }
            Step::Build { attempt, .. } if delay.is_zero() => self.build(survey, writer()?, attempt)?,
            // A message may have come during the delay.
            Step::Build { attempt, .. } => self.build(&self.survey()?, writer()?, attempt)?,
            Step::FinishStage { role, frozen } => self.record(Event::StageDone { role, frozen })?,
            Step::Sync => _ = self.sync()?,
            Step::Check(check) => self.check(survey, survey.landable()?, &check)?,
            Step::Trial(tree, check) => self.run_trial(survey, survey.landable()?, &tree, &check)?,
            Step::RepeatTests(check) => self.repeat_new_tests(survey, survey.landable()?, &check)?,
            Step::TryMutants => self.try_mutants(survey, survey.landable()?)?,
            Step::Review { role, .. } => {
                self.review(survey, survey.landable()?, &self.reviewer(&role, survey, run)?)?
            }
            Step::Stack => return self.come_to_rest(change, self.stack(survey, survey.landable()?)?),
            Step::Dequeue => {
                self.sync()?;
                self.record(Event::Dequeued)?;
            }
            Step::Land => return self.land_unattended(change),
            Step::Decide => return Ok(Progress::AtRest),
            Step::Hold(hold) => {
                return self.come_to_rest(change, Event::Halted(Halt::Waiting(hold.problem(&self.name))));
            }
            Step::Halt(halt) => return self.come_to_rest(change, Event::Halted(halt)),
        }
        Ok(Progress::GoesOn)
    }

    /// Without a run, or a role in it, a reviewer is played as the configuration now says.
    fn reviewer(&self, name: &RoleName, survey: &Survey, run: Option<&Run>) -> Result<Role> {
        if let Some(role) = run.and_then(|run| run.role(name)) {
            return Ok(role.clone());
        }
        // A plan's own role is in no configuration.
        let planned = self.run()?.and_then(|run| run.role(name).cloned()).filter(|_| survey.config.role(name).is_err());
        match planned {
            Some(role) => Ok(role),
            None => Ok(assign_agent(name, &survey.config, &self.project.env)?.0),
        }
    }

    fn land_unattended(&self, seen: &Change) -> Result<Progress> {
        match self.land(&Caller::unattended(&self.project)?, &LandOptions::default()) {
            Ok(Attempt::Done(report)) if report.landing.is_some() => Ok(Progress::AtRest),
            Ok(_) => Ok(Progress::GoesOn),
            Err(_) if self.stop().is_requested() => Ok(Progress::GoesOn),
            Err(problem) => self.come_to_rest(seen, Event::Halted(Halt::Unlanded(self.project.blame_disk(problem)))),
        }
    }

    /// Records the event that ends its work, unless the user has said something since it was `seen`.
    fn come_to_rest(&self, seen: &Change, event: Event) -> Result<Progress> {
        if matches!(event, Event::Halted(Halt::Waiting(_))) {
            lock(&self.engine.starters).insert(self.name.clone(), self.project.clone());
        }
        self.flush_for([&event])?;
        let mut store = self.engine.store.lock();
        if store.change(&self.claim.stream, &self.name)?.revision != seen.revision {
            return Ok(Progress::GoesOn);
        }
        store.append_for(&self.claim.stream, &self.name, vec![event])?;
        Ok(Progress::AtRest)
    }
}
