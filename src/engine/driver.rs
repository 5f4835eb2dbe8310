//! The loops: ask the workflow, do what it says, and ask again.

use std::sync::Arc;

use super::cast::cast;
use super::desk::Desk;
use super::landing::{Attempt, LandOptions};
use super::scratch::Scratch;
use super::{Engine, lock};
use crate::gate::Judgement;
use crate::model::*;
use crate::project::{Project, Survey};
use crate::workflow::{self, Step};
use crate::{Problem, Result, refuse};

impl Desk {
    pub fn drive_in_background(self) -> Result<()> {
        std::thread::Builder::new().spawn(move || {
            if let Err(problem) =
                self.drive().or_else(|problem| self.put_down(Halt::Broken(problem))).and_then(|()| self.notify())
            {
                eprintln!("{}: {problem}", self.name);
            }
        })?;
        Ok(())
    }

    fn put_down(&self, halt: Halt) -> Result<()> {
        self.engine.close_terminal(&self.name);
        // The worktree stays, so a snapshot that cannot be taken loses nothing.
        let _ = self.save();
        self.record(Event::Halted(halt))
    }

    fn drive(&self) -> Result<()> {
        let run = self.run()?.ok_or_else(|| Problem::unforeseen("the change has no run"))?;
        let mut before_turn = None;
        loop {
            if let Some(halt) = self.claim.why.get() {
                return self.put_down(halt.clone());
            }
            let survey = self.survey()?;
            let has_finished = survey.change.sessions.last().is_some_and(|turn| turn.ended(How::Finished));
            if before_turn.take().is_some_and(|tree| tree == survey.candidate.snapshot) && has_finished {
                self.record(Event::Notice { text: "that turn changed no file".to_owned() })?;
                continue;
            }
            let halt = match workflow::next(&run, &survey.change, &survey.candidate, &survey.config.policy) {
                Step::Halt(halt) => halt,
                Step::Land => match self.land(&LandOptions::default(), &lock(&self.engine.landing)) {
                    Ok(Attempt::Done(report)) if report.landing.is_some() => return Ok(()),
                    Ok(_) => continue,
                    Err(problem) => Halt::Unlanded(problem),
                },
                step => {
                    before_turn = matches!(step, Step::Build { .. }).then(|| survey.candidate.snapshot.clone());
                    self.take(step, &survey, &run.roles)?;
                    continue;
                }
            };
            if matches!(halt, Halt::Waiting(_)) {
                self.engine.books().callers.insert(self.name.clone(), self.project.clone());
            }
            if self.record_unless_overtaken(&survey.change, Event::Halted(halt))? {
                return Ok(());
            }
        }
    }

    /// Takes one step. A role that is not among those `pinned` is cast as the configuration now says.
    fn take(&self, step: Step, survey: &Survey, pinned: &[Role]) -> Result<()> {
        let diff = || survey.candidate.landable().ok_or_else(|| Problem::unforeseen("there is no candidate"));
        match step {
            Step::Build { after, .. } | Step::Review { after, .. } if !after.is_zero() && self.pause(after)? => Ok(()),
            Step::Prepare => self.prepare(survey),
            Step::Sync => self.sync().map(drop),
            Step::Check(check) => self.check(survey, diff()?, &check),
            Step::Build { attempt, .. } => {
                let role = pinned.iter().find(|role| role.kind == RoleKind::Writer);
                self.build(survey, role.ok_or_else(|| Problem::unforeseen("the route has no writer"))?, attempt)
            }
            Step::Review { role, .. } => match pinned.iter().find(|pinned| pinned.name == role) {
                Some(role) => self.review(survey, diff()?, role),
                None => self.review(survey, diff()?, &cast(&role, &survey.config, &self.project.env)?.0),
            },
            Step::Land | Step::Halt(_) => Ok(()),
        }
    }

    /// Says whether a stop cut the pause short.
    fn pause(&self, time: std::time::Duration) -> Result<bool> {
        self.record(Event::Notice { text: format!("trying again in {}", humantime::format_duration(time)) })?;
        Ok(self.stop().is_requested_within(time))
    }
}

impl Engine {
    /// Produces whatever evidence is missing, and with `again` repeats the checks that failed.
    pub fn verify(self: &Arc<Self>, project: &Project, name: &str, again: bool) -> Result<Judgement> {
        let desk = self.insist(project, name, |change| change.state() != ChangeState::Building)?;
        if desk.change()?.landed().is_some() {
            return project.judge(desk.change()?);
        }
        let mut survey = desk.survey()?;
        let policy = survey.config.policy.clone();
        let failed = policy.checks().iter().zip(survey.judge().checks).filter(|(_, item)| item.standing.is_failed());
        let has_candidate = survey.candidate.landable().is_some();
        let mut repeats = failed.filter(|_| again && has_candidate).map(|(check, _)| Step::Check(check.clone()));

        desk.record(Event::VerifyStarted)?;
        survey.change = desk.change()?;
        let mut is_probed = false;
        while let Some(step) =
            repeats.next().or_else(|| workflow::next_evidence(&survey.change, &survey.candidate, &policy))
        {
            match step {
                _ if desk.stop().is_requested() => {
                    refuse!("the verification was stopped", "Run `supervisor verify {name}` again.")
                }
                Step::Halt(Halt::Broken(problem)) => return Err(problem),
                Step::Halt(Halt::Failed(problem)) => {
                    desk.record(Event::Notice { text: format!("{}. {}", problem.cause, problem.next) })?;
                    break;
                }
                _ if is_probed => {}
                _ => is_probed = project.sandbox(&survey.config)?.probe(Scratch::new(project)?.dir()).map(|()| true)?,
            }
            desk.take(step, &survey, &[])?;
            survey.change = desk.change()?;
        }
        // Evidence was made for one snapshot, but the answer is for the worktree as it is by now.
        let judgement = desk.survey()?.judge();
        desk.record(Event::Judged { reasons: judgement.reasons.clone() })?;
        let name = desk.name.clone();
        drop(desk);
        if judgement.accepted {
            self.release_hold(project, &name)?;
        }
        Ok(judgement)
    }
}
