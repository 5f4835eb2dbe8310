//! Letting a run do without a check that fails on its target too.

use crate::checks::Target;
use crate::engine::Engine;
use crate::engine::caller::Caller;
use crate::model::*;
use crate::{Result, refuse};

impl Engine {
    /// Lets a run, or a hand-made change, do without a check that fails on its target.
    pub fn waive(&self, caller: &Caller, name: &str, check: &str) -> Result<StreamId> {
        let project = &caller.project;
        let (stream, change) = self.store.find(name)?;
        crate::engine::commands::guards::check_open(&change)?;
        let repo = project.repo()?;
        let target = &change.spec.target;
        let tip = repo.tip(target)?;
        let config = project.config_at(&repo, &tip, None)?;
        if let Some((criterion, _)) = criteria_checks(&change.spec.criteria).find(|(it, _)| it.name == check) {
            // It is the plan's word and not the project's, so it need not fail on the target. Others have their own.
            let waiver =
                Waiver { definition: config.policy.definition(&criterion), check: criterion.name, is_for_tests: false };
            self.store.amend(&stream, change.name(), |_| Ok(vec![Event::Waived(waiver)]))?;
            return Ok(stream);
        }
        // A hook has no counterpart on the target, and the user can pass over their own with git too.
        if [Hook::PRE_COMMIT, Hook::COMMIT_MSG].map(Hook::check_name).contains(&check.to_owned()) {
            let policy = project.survey(&repo, change.clone())?.config.policy;
            if let Some(hook) = policy.checks().iter().find(|it| it.name == check && it.hook().is_some()) {
                let waiver =
                    Waiver { definition: policy.definition(hook), check: hook.name.clone(), is_for_tests: false };
                self.store.amend(&stream, change.name(), |_| Ok(vec![Event::Waived(waiver)]))?;
                return Ok(stream);
            }
        }
        let runner = self.check_runner(Target::new(project, &config, target, &tip, &caller.stop));
        let result = runner.on_target(config.check(check)?)?;
        match &result.outcome {
            CheckOutcome::Failed(_) => self.record_waiver(&stream, result)?,
            how @ CheckOutcome::NotStarted(_) => {
                refuse!("on {target}, check `{check}` {how}", "Only failing tests can be waived; mend the environment.")
            }
            how @ CheckOutcome::LeftOut(_) => {
                refuse!("check `{check}` {how}", "It needs no waiver; go on without one.")
            }
            CheckOutcome::Passed => refuse!(
                "check `{check}` passes on {target}, so only a change can have broken it",
                "Mend the change. If you must, `supervisor land CHANGE --override REASON` lands it on your word."
            ),
        }
        Ok(stream)
    }

    pub fn record_waiver(&self, id: &StreamId, CheckResult { name, definition, tests, .. }: CheckResult) -> Result<()> {
        let mut store = self.store.lock();
        let waiver = Waiver { check: name, definition, is_for_tests: tests.is_some_and(|it| it.counts.failed > 0) };
        let changes =
            store.stream(id)?.changes.iter().filter(|it| !it.removed && !it.evidence.waivers.contains(&waiver));
        let events = changes.map(|change| (Some(change.name().clone()), Event::Waived(waiver.clone()))).collect();
        store.append(id, events)
    }
}
