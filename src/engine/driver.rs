//! The loops: ask the workflow, do what it says, and ask again.

use std::sync::Arc;

use super::claimed::ClaimedChange;
use super::recovery::log_failure;
use super::steps::land::{Attempt, LandOptions};
use super::{Caller, Engine, lock};
use crate::checks::Scratch;
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::Survey;
use crate::request::roles::assign_agent;
use crate::workflow::{self, Step};
use crate::{Problem, Result, refuse};

impl ClaimedChange {
    pub fn drive_in_background(mut self) -> Result<()> {
        std::thread::Builder::new().spawn(move || {
            let outcome = self.drive().or_else(|problem| {
                let broken = self.with_cause(Halt::Broken(problem));
                self.claim.note_ending(broken.clone());
                self.save_and_halt(self.claim.interruption().cloned().unwrap_or(broken))
            });
            log_failure(&self.name, outcome.and_then(|()| self.notify()));
        })?;
        Ok(())
    }

    fn save_and_halt(&self, halt: Halt) -> Result<()> {
        self.engine.close_terminal(&self.name);
        self.close_steps()?;
        // The worktree stays, so a snapshot that cannot be taken loses nothing.
        let _ = self.save();
        self.halt(halt)
    }

    fn drive(&mut self) -> Result<()> {
        self.settle()?;
        if self.change()?.landed().is_some() {
            let changes = self.engine.store.lock().journal().changes_of(&self.claim.stream)?;
            self.engine.free_landed(&self.project, changes.iter().filter(|change| change.name != self.name));
            self.change()?.workspace.landed_snapshot.inspect(|tree| log_failure(&self.name, self.free_if_unchanged(tree)));
            return Ok(());
        }
        let mut before_turn = None;
        loop {
            if let Some(halt) = self.claim.interruption() {
                return self.save_and_halt(halt.clone());
            }
            if let Some(project) = self.claim.take_resumer() {
                self.project = project;
            }
            self.restore_worktree()?;
            let run = self.run()?.ok_or_else(|| Problem::unforeseen("the change has no run"))?;
            let survey = match self.change()? {
                change if change.workspace.has_worktree => self.survey()?,
                change => self.project.survey_without_files(&self.project.repo()?, change)?,
            };
            let Survey { change, candidate, config, .. } = &survey;
            let has_finished = change.sessions.last().is_some_and(|turn| turn.ended(How::Finished));
            if before_turn.take().is_some_and(|tree| tree == candidate.snapshot) && has_finished {
                self.record(Event::Notice { text: "that turn changed no file".to_owned() })?;
                continue;
            }
            let step = match change.spec.kind {
                _ if workflow::needs_preflight(&run, change) => Step::Preflight,
                ChangeKind::Lead => match workflow::next_for_lead(&run, change, &config.policy) {
                    Some(step) => step,
                    None if self.schedule(&run)? => return Ok(()),
                    None => continue,
                },
                _ => workflow::next_before_files(&run, change, &config.policy, self.weigher(&run, change))
                    .unwrap_or_else(|| workflow::next(&run, change, candidate, &config.policy)),
            };
            self.record_decision_behind(&step, &survey)?;
            let conclusion = match step {
                Step::Halt(halt) => Event::Halted(halt),
                Step::Stack => self.stack(&survey, survey.landable()?)?,
                Step::Land => match self.land(&Caller::unattended(&self.project)?, &LandOptions::default()) {
                    Ok(Attempt::Done(report)) if report.landing.is_some() => return Ok(()),
                    Ok(_) => continue,
                    Err(_) if self.stop().is_requested() => continue,
                    Err(problem) => Event::Halted(Halt::Unlanded(self.project.blame_disk(problem))),
                },
                // What fails only on top of the stack is mended there, and the queue moves on meanwhile.
                Step::Build { .. } | Step::Sync if change.planning.queued_on.is_some() => {
                    self.sync().and_then(|_| self.record(Event::Dequeued))?;
                    continue;
                }
                step => {
                    before_turn = matches!(step, Step::Build { .. }).then(|| candidate.snapshot.clone());
                    self.take(step, &survey, Some(&run))?;
                    continue;
                }
            };
            if matches!(conclusion, Event::Halted(Halt::Waiting(_))) {
                lock(&self.engine.starters).insert(self.name.clone(), self.project.clone());
            }
            if self.record_unless_overtaken(change, conclusion)? {
                return Ok(());
            }
        }
    }

    /// The role that weighs a request for more paths. Limits that the user or a role set are the user's to lift.
    fn weigher<'a>(&self, run: &'a Run, change: &Change) -> Option<&'a RoleName> {
        let route = run.routes.get(&run.route).filter(|_| {
            change.spec.kind == ChangeKind::Member
                && change.spec.confines.patterns().is_empty()
                && change.spec.writes.patterns().is_empty()
        })?;
        route
            .iter()
            .filter(|_| run.plans_on(&run.route))
            .find(|name| run.role(name).is_some_and(|role| role.yields == Yields::Choices))
    }

    /// Takes one step. Without a run, or a role in it, a reviewer is cast as the configuration now says.
    fn take(&self, step: Step, survey: &Survey, run: Option<&Run>) -> Result<()> {
        let change = &survey.change;
        let in_run = || run.ok_or_else(|| Problem::unforeseen("the change has no run"));
        let writer = || {
            workflow::writers(in_run()?, change).next().ok_or_else(|| Problem::unforeseen("the route has no writer"))
        };
        match step {
            Step::Build { after, .. } | Step::Review { after, .. } | Step::Read { after, .. }
                if !after.is_zero() && self.pause(after)? =>
            {
                Ok(())
            }
            Step::MakeWorktree => self.make_worktree(),
            Step::Preflight => self.preflight(survey, in_run()?),
            Step::Prepare => self.prepare(survey),
            Step::Sync => self.sync().map(drop),
            Step::OpenPlan => self.open_plan(in_run()?, &survey.config.policy),
            Step::Check(check) => self.check(survey, survey.landable()?, &check),
            Step::Trial(trial_tree, check) => self.run_trial(survey, survey.landable()?, &trial_tree, &check),
            // A message may have come during the pause.
            Step::Build { attempt, after } if !after.is_zero() => self.build(&self.survey()?, writer()?, attempt),
            Step::Build { attempt, .. } => self.build(survey, writer()?, attempt),
            Step::FinishStage { role, frozen } => self.record(Event::StageDone { role, frozen }),
            Step::AskForPaths => change
                .inbox.path_request
                .iter()
                .try_for_each(|it| self.record(self.ask_for_paths(change, &writer()?.name, it, "")?)),
            Step::Read { role, .. } => {
                in_run()?.role(&role).into_iter().try_for_each(|role| self.read(survey, in_run()?, role))
            }
            Step::Review { role, .. } => match run.and_then(|run| run.role(&role)) {
                Some(role) => self.review(survey, survey.landable()?, role),
                None => {
                    // A plan's own role is in no configuration.
                    let planned = self
                        .run()?
                        .and_then(|run| run.role(&role).cloned())
                        .filter(|_| survey.config.role(&role).is_err());
                    let role = planned
                        .map_or_else(|| assign_agent(&role, &survey.config, &self.project.env).map(|it| it.0), Ok)?;
                    self.review(survey, survey.landable()?, &role)
                }
            },
            Step::Stack | Step::Land | Step::Halt(_) => Ok(()),
        }
    }

    /// Says whether a stop cut the pause short.
    fn pause(&self, time: std::time::Duration) -> Result<bool> {
        self.record(Event::Notice { text: format!("trying again in {}", humantime::format_duration(time)) })?;
        Ok(self.stop().is_requested_within(time))
    }
}

impl Engine {
    /// Produces whatever evidence is missing, and with `again` repeats the checks.
    pub fn verify(self: &Arc<Self>, caller: &Caller, name: &str, again: bool) -> Result<GateDecision> {
        let project = &caller.project;
        let claimed = self.claim_or_refuse(caller, name, |change| {
            !matches!(change.state(), ChangeState::Building | ChangeState::Parked)
        })?;
        // Nobody else could learn an audit's verdict, so it ends with its caller.
        let _listener = (claimed.change()?.spec.kind.audit().is_some()).then(|| claimed.end_with(caller));
        if claimed.change()?.landed().is_some() {
            return project.judge(claimed.change()?);
        }
        claimed.restore_worktree()?;
        let mut survey = claimed.survey()?;
        claimed.record(Event::VerifyStarted)?;
        survey.change = claimed.change()?;
        let policy = survey.config.policy.clone();
        let is_outdated = |it: &&Verdict| {
            survey.has_other_prompt(it) || it.sandbox == SandboxKind::None && it.sandbox != policy.sandbox
        };
        let outdated =
            survey.change.verdicts_on(survey.candidate.landable().map(|diff| &diff.digest)).filter(is_outdated);
        let mut repeats = workflow::repeats(&survey.change, &survey.candidate, &policy);
        repeats.extend(outdated.map(|verdict| Step::Review { role: verdict.role.clone(), after: Default::default() }));
        let mut repeats = repeats.into_iter().filter(|_| again);

        let mut is_probed = false;
        while let Some(step) =
            repeats.next().or_else(|| workflow::next_evidence(&survey.change, &survey.candidate, &policy))
        {
            if let Some(Halt::Waiting(over_budget)) = claimed.claim.interruption() {
                return Err(over_budget.clone());
            }
            match step {
                _ if claimed.stop().is_requested() => {
                    refuse!("the verification was stopped", "Run `supervisor verify {name}` again.")
                }
                Step::Halt(Halt::Broken(problem)) => return Err(problem),
                Step::Halt(Halt::Failed(problem)) => {
                    claimed.record(Event::Notice { text: format!("{}. {}", problem.cause, problem.next) })?;
                    break;
                }
                _ if is_probed => {}
                _ => is_probed = project.sandbox(&survey.config)?.probe(Scratch::new(project)?.dir()).map(|()| true)?,
            }
            claimed.take(step, &survey, None)?;
            survey.change = claimed.change()?;
        }
        // Evidence was made for one snapshot, but the answer is for the worktree as it is by now.
        let decision = claimed.survey()?.judge();
        claimed.record_decision(&decision)?;
        claimed.record_refusal("accept", &decision)?;
        claimed.record(Event::Judged { reasons: decision.reasons.clone() })?;
        let name = claimed.name.clone();
        drop(claimed);
        if decision.accepted {
            self.release_hold(caller, &name)?;
        }
        Ok(decision)
    }
}
