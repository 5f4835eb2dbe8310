//! Trying the target itself, before any money is spent on changing it.

use super::threads::at_once;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::{Problem, Result, text};

impl ClaimedChange {
    pub fn preflight(&self, survey: &Survey, run: &Run) -> Result<()> {
        let policy = &survey.config.policy;
        let only_setup = Check::new("setup".to_owned(), "true".to_owned());
        let only_setup = Some(&only_setup).filter(|_| policy.checks().is_empty() && !policy.preparation().is_empty());
        let checks: Vec<_> = policy.own_checks().chain(only_setup).collect();
        self.record_all(checks.iter().map(|check| Event::BaseCheckStarted { name: check.name.clone() }).collect())?;
        // One that cannot start ends the run, so the others are stopped.
        let part = self.part(self.priority())?;
        let outcomes =
            at_once(checks, |check| part.try_on_target(survey, run, check).inspect_err(|_| part.stop().request()));
        let problems = outcomes.into_iter().filter_map(Result::err);
        problems.min_by_key(Problem::is_stop).map_or_else(|| self.record(Event::Preflighted), Err)
    }

    fn try_on_target(&self, survey: &Survey, run: &Run, check: &Check) -> Result<()> {
        let result = self.check_runner(survey).on_target(check)?;
        self.record(Event::BaseChecked(result.clone()))?;
        if let CheckOutcome::NotStarted(cause) = &result.outcome {
            return Err(self.broken_environment(survey, cause, &self.project.blobs().get(&result.log)?));
        }
        if result.has_failed() && run.waived.contains(&check.name) {
            self.engine.record_waiver(&self.claim.stream, result)?;
        }
        Ok(())
    }

    pub fn broken_environment(&self, survey: &Survey, cause: &str, log: &str) -> Problem {
        let name = &self.name;
        let target = &survey.change.spec.target;
        let log = text::excerpt(log, 2000);
        let mend = match survey.config.detected {
            Some(_) => {
                "Mend this machine, or correct the commands with `supervisor init` (--propose has an agent do it)"
                    .to_owned()
            }
            None => format!("Commit a fix to {target}, or mend this machine"),
        };
        Problem::new(
            format!("the environment is broken, and no agent has started: {cause}\n{log}"),
            format!("{mend}, then run `supervisor resume {name}`."),
        )
    }
}
