//! What the engine does for a session.

use std::sync::Arc;

use super::commands::guards::check_open;
use super::recovery::log_failure;
use super::steps::threads::at_once;
use super::{Caller, Engine};
use crate::checks::{Reuse, Target};
use crate::model::*;
use crate::os::Stop;
use crate::project::Project;
use crate::session::Host;
use crate::store::Recorder;
use crate::{Context, Result, refuse, text};

/// For one change, so that agents cannot keep each other busy for ever.
const MOST_MAIL: usize = 20;

#[derive(Clone)]
pub(super) struct SessionHost {
    pub engine: Arc<Engine>,
    pub project: Project,
    pub recorder: Recorder,
}

impl Host for SessionHost {
    /// We run them, on our own snapshot. So the results are as good as any, and are not paid for twice.
    fn run_checks(&self, stop: &Stop) -> Result<Vec<CheckResult>> {
        let survey = self.project.survey(&self.project.repo()?, self.recorder.change()?)?;
        let Some(diff) = survey.candidate.diff.as_ref().filter(|_| survey.candidate.obstacles.is_empty()) else {
            let obstacles = text::listed(survey.candidate.obstacles.iter().map(|reason| &reason.message));
            refuse!(
                "there is nothing that can be checked: {obstacles}",
                "Mend that, or end your turn if it is a conflict."
            );
        };
        let run = |check: &Check| {
            let target = Target::new(&self.project, &survey.config, &survey.change.spec.target, &survey.tip, stop)
                .watched_as(&self.recorder.name);
            let runner = self.engine.check_runner(target);
            let onto = &survey.candidate.onto;
            // To ask again about a failure is to ask whether it was chance. The gate counts every such run.
            let has_failed = runner.remembered(onto, diff, check)?.is_some_and(|result| result.has_failed());
            let reuse = if has_failed && !check.optional { Reuse::RunAgain } else { Reuse::Allowed };
            runner.latest(onto, diff, check, reuse)
        };
        // The builder proposes its commit message at the end of its turn.
        let checks = survey.config.policy.checks().iter().filter(|check| check.commit_to_vet().is_none());
        at_once(checks, run).into_iter().collect()
    }

    fn deliver_mail(&self, to: &ChangeName, mail: Mail) -> Result<()> {
        self.engine.store.amend(&self.recorder.stream, to, |change| {
            check_open(change)?;
            if change.inbox.mail.len() >= MOST_MAIL {
                refuse!("{to} has had all the messages that it may", "Say it in your answer to the user instead.");
            }
            Ok(vec![Event::MailDelivered(mail)])
        })?;
        // One that has finished takes another turn to read it. One that has failed or waits is the user's to resume.
        let has_finished = |phase: &Phase| matches!(phase, Phase::Halted(Halt::Ready | Halt::Accepted { .. }));
        self.engine.continue_work(&Caller::unattended(&self.project)?, to, has_finished)?;
        Ok(())
    }

    fn user_began_turn(&self, prompt: Option<String>) {
        let Self { engine, project, recorder } = self.clone();
        let steer = move || {
            let steered = Caller::unattended(&project).and_then(|caller| engine.steer(&caller, &recorder.name, prompt));
            log_failure(&recorder.name, steered);
        };
        log_failure(&self.recorder.name, std::thread::Builder::new().spawn(steer).cannot("start a thread"));
    }
}
