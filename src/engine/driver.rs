//! The loop of a run's change: ask the workflow, do what it says, and ask again.

use super::claimed::ClaimedChange;
use super::recovery::log_failure;
use super::steps::Progress;
use crate::model::*;
use crate::workflow::{self, Goal, Step};
use crate::{Problem, Result};

impl ClaimedChange {
    pub fn drive_in_background(mut self) -> Result<()> {
        std::thread::Builder::new().spawn(move || {
            let _span = tracing::debug_span!("change", name = %self.name).entered();
            let outcome = self.drive().or_else(|problem| {
                tracing::debug!(?problem, "the change cannot go on");
                let broken = self.with_cause(Halt::Broken(problem));
                self.claim.note_ending(broken.clone());
                self.save_and_halt(self.claim.interruption().cloned().unwrap_or(broken))
            });
            log_failure(&self.name, outcome.and_then(|()| self.notify()));
        })?;
        Ok(())
    }

    fn drive(&mut self) -> Result<()> {
        self.settle()?;
        if self.change()?.landed().is_some() {
            return self.free_after_landing();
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
            let mut survey = match self.change()? {
                change if change.workspace.has_worktree => self.survey()?,
                change => self.project.survey_without_files(&self.project.repo()?, change)?,
            };
            self.forget_failures_of_other_environments(&mut survey)?;
            let has_finished = survey.change.sessions.last().is_some_and(|turn| turn.ended(How::Finished));
            if before_turn.take().is_some_and(|tree| tree == survey.candidate.snapshot) && has_finished {
                self.record(Event::Notice { text: "that turn changed no file".to_owned() })?;
                continue;
            }

            let step = workflow::next(Goal::Run(&run), &survey.change, &survey.candidate, &survey.config.policy);
            self.record_decision_behind(&step, &survey)?;
            before_turn = matches!(step, Step::Build { .. }).then(|| survey.candidate.snapshot.clone());
            if self.take(step, &survey, Some(&run))? == Progress::AtRest {
                return Ok(());
            }
        }
    }

    /// What a landing would have freed, had it not been cut short.
    fn free_after_landing(&self) -> Result<()> {
        let changes = self.engine.store.lock().journal().changes_of(&self.claim.stream)?;
        self.engine.free_landed(&self.project, changes.iter().filter(|change| change.name != self.name));
        if let Some(tree) = self.change()?.workspace.landed_snapshot {
            log_failure(&self.name, self.free_if_unchanged(&tree));
        }
        Ok(())
    }

    fn save_and_halt(&self, halt: Halt) -> Result<()> {
        self.engine.terminals.close(&self.name);
        self.close_steps()?;
        // The worktree stays, so a snapshot that cannot be taken loses nothing.
        let _ = self.save();
        self.halt(halt)
    }
}
