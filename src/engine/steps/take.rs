//! From each step of the workflow to the code that carries it out.

use std::time::Duration;

use super::side_by_side::Candidacy;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::lock;
use crate::project::Survey;
use crate::request::roles::assign_agent;
use crate::workflow::{self, Goal, Step};
use crate::{Problem, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The workflow is to be asked again.
    GoesOn,
    /// The change has halted or landed.
    AtRest,
}

impl ClaimedChange {
    pub fn take(&self, step: Step, survey: &Survey, run: &Run) -> Result<Progress> {
        tracing::debug!(step = <&str>::from(&step));
        let change = &survey.change;
        let writer =
            || workflow::writers(run, change).next().ok_or_else(|| Problem::unforeseen("the route has no writer"));
        let delay = step.delay();
        match self.wait_to_retry(delay) {
            Err(problem) if problem.is_stop() => return Ok(Progress::GoesOn),
            waited => waited?,
        }
        match step {
            Step::Preflight => self.preflight(survey, run)?,
            Step::MakeWorktree => self.make_worktree()?,
            Step::Prepare => self.prepare(survey)?,
            Step::Read { role, .. } => {
                self.read(survey, run, run.role(&role).ok_or_else(|| Problem::unforeseen("the run lacks the role"))?)?;
            }
            Step::OpenPlan => self.open_plan(run, &survey.config.policy)?,
            Step::Schedule => return self.schedule(run),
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
            Step::MakeEvidence(_) => self.take_side_by_side(Goal::Run(run), survey, Candidacy::UntilReplaced)?,
            Step::Stack => {
                let entry = self.stack(&survey.candidate.onto, survey.landable()?)?;
                return self.come_to_rest(change, Event::Stacked(entry));
            }
            Step::Dequeue => {
                self.sync()?;
                self.record(Event::Dequeued)?;
            }
            Step::Land => return self.land_unattended(&survey.tip),
            Step::Publish => {
                return match self.publish_for(run) {
                    Err(problem) if !self.stop().is_requested() => {
                        self.halt(Halt::Unlanded(self.project.blame_disk(problem))).map(|()| Progress::AtRest)
                    }
                    _ if self.change()?.landed().is_some() => Ok(Progress::AtRest),
                    _ => Ok(Progress::GoesOn),
                };
            }
            Step::Decide => return Ok(Progress::AtRest),
            Step::Hold(hold) => {
                return self.come_to_rest(change, Event::Halted(Halt::Waiting(hold.problem(&self.name))));
            }
            Step::Halt(halt) => return self.come_to_rest(change, Event::Halted(halt)),
        }
        Ok(Progress::GoesOn)
    }

    pub(super) fn wait_to_retry(&self, delay: Duration) -> Result<()> {
        if delay.is_zero() {
            return Ok(());
        }
        self.record(Event::Notice { text: format!("trying again in {}", humantime::format_duration(delay)) })?;
        if self.stop().is_requested_within(delay) { Err(Problem::stopped("the wait")) } else { Ok(()) }
    }

    /// Without a run, or a role in it, a reviewer is played as the configuration now says.
    pub(super) fn reviewer(&self, name: &RoleName, survey: &Survey, run: Option<&Run>) -> Result<Role> {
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

    fn land_unattended(&self, judged_on: &CommitId) -> Result<Progress> {
        match self.land_for_run(judged_on) {
            Ok(report) if report.landing.is_some() => Ok(Progress::AtRest),
            Ok(_) => self.eject().map(|()| Progress::GoesOn),
            Err(_) if self.stop().is_requested() => Ok(Progress::GoesOn),
            Err(problem) => {
                let change = self.change()?;
                let reopen = |member: &Change| member.is_owed_a_turn().then_some(Halt::Pending);
                if change.is_owed_a_turn() || self.engine.put_in_line(&self.claim.stream, reopen)? > 0 {
                    return Ok(Progress::GoesOn);
                }
                self.come_to_rest(&change, Event::Halted(Halt::Unlanded(self.project.blame_disk(problem))))
            }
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
