//! Trying the target itself, before any money is spent on changing it, and waiving what already fails there.

use super::checker::Checker;
use super::desk::Desk;
use super::{Caller, Engine};
use crate::model::*;
use crate::project::Survey;
use crate::{Problem, Result, refuse, text};

impl Desk {
    pub fn preflight(&self, survey: &Survey, run: &Run) -> Result<()> {
        let (policy, checker) = (&survey.config.policy, self.checker(survey));
        let only_setup = Check::new("setup".to_owned(), "true".to_owned());
        let only_setup = Some(&only_setup).filter(|_| policy.checks().is_empty() && !policy.preparation().is_empty());
        for check in policy.own_checks().chain(only_setup) {
            self.record(Event::BaseCheckStarted { name: check.name.clone() })?;
            let Some(result) = checker.on_base(check)? else { return Ok(()) };
            self.record(Event::BaseChecked(result.clone()))?;
            if !result.has_started() {
                let cause = result.failure.unwrap_or_default().replacen(CheckResult::NOT_STARTED, "", 1);
                return Err(self.broken_environment(survey, cause.trim(), &self.project.blobs().get(&result.log)?));
            }
            if result.failure.is_some() && run.waived.contains(&check.name) {
                self.engine.record_waiver(&self.claim.stream, result)?;
            }
        }
        self.record(Event::Preflighted)
    }

    pub fn broken_environment(&self, survey: &Survey, cause: &str, log: &str) -> Problem {
        let (name, target, log) = (&self.name, &survey.change.spec.target, text::excerpt(log, 2000));
        let mend = match survey.config.detected {
            Some(_) => "Mend this machine, or run `supervisor init` and correct the commands".to_owned(),
            None => format!("Commit a fix to {target}, or mend this machine"),
        };
        Problem::new(
            format!("the environment is broken, and no agent has started: {cause}\n{log}"),
            format!("{mend}, then run `supervisor resume {name}`."),
        )
    }
}

impl Engine {
    /// Lets a run, or a hand-made change, do without a check that fails on its target.
    pub fn waive(&self, caller: &Caller, name: &str, check: &str) -> Result<StreamId> {
        let project = &caller.project;
        let (stream, change) = self.find(name)?;
        super::user::check_open(&change)?;
        let (repo, target) = (project.repo()?, &change.spec.target);
        let tip = repo.tip(target)?;
        let config = project.config_at(&repo, &tip, None)?;
        let name = &ChangeName::new("+waiver");
        let checker = Checker { engine: self, project, config: &config, tip: &tip, name, stop: &caller.stop };
        match checker.on_base(config.check(check)?)? {
            Some(result) if result.failure.is_some() && result.has_started() => self.record_waiver(&stream, result)?,
            Some(CheckResult { failure: Some(how), .. }) => {
                refuse!("on {target}, check `{check}` {how}", "Only failing tests can be waived; mend the environment.")
            }
            None => refuse!("the command was called off", "Nothing has been waived."),
            Some(_) => refuse!(
                "check `{check}` passes on {target}, so only a change can have broken it",
                "Mend the change. If you must, `supervisor land --override REASON` lands it on your word."
            ),
        }
        Ok(stream)
    }

    fn record_waiver(&self, id: &StreamId, CheckResult { name, definition, .. }: CheckResult) -> Result<()> {
        let (mut books, waiver) = (self.books(), Waiver { check: name, definition });
        let changes = books.stream(id)?.changes.iter().filter(|it| !it.removed && !it.waivers.contains(&waiver));
        let events = changes.map(|change| (Some(change.name().clone()), Event::Waived(waiver.clone()))).collect();
        self.append(&mut books, id, events)
    }
}
