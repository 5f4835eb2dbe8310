//! The loop of a run's change: ask the workflow, do what it says, and ask again.

use super::claimed::ClaimedChange;
use super::queues::Ticket;
use super::recovery::log_failure;
use super::steps::Progress;
use crate::model::*;
use crate::workflow::{self, Goal, Step};
use crate::{Problem, Result};

impl ClaimedChange {
    pub fn drive_in_background(self) -> Result<()> {
        self.drive_from_queue(None)
    }

    /// With a `ticket`, it is one of a plan's changes that has joined the queue for the stack.
    pub fn drive_from_queue(mut self, ticket: Option<Ticket>) -> Result<()> {
        std::thread::Builder::new().spawn(move || {
            let _span = tracing::debug_span!("change", name = %self.name).entered();
            let outcome = self.drive(ticket).or_else(|problem| {
                tracing::debug!(?problem, "the change cannot go on");
                let broken = self.with_cause(Halt::Broken(problem));
                self.claim.note_ending(broken.clone());
                self.save_and_halt(self.claim.interruption().cloned().unwrap_or(broken))
            });
            log_failure(&self.name, outcome.and_then(|()| self.notify()));
        })?;
        Ok(())
    }

    fn drive(&mut self, mut ticket: Option<Ticket>) -> Result<()> {
        self.settle()?;
        if self.change()?.landed().is_some() {
            return self.free_after_landing();
        }
        if let Some(ticket) = &ticket {
            self.restore_worktree()?;
            let event = self.come_to_top_of_stack(ticket)?;
            let is_at_rest = matches!(event, Event::Halted(_));
            self.record(event)?;
            if is_at_rest {
                return Ok(());
            }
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
            // What is to land is checked on the latest tip in the queue, so until then a moving target need not
            // restart its checks.
            let is_to_land = run.land && survey.change.spec.kind != ChangeKind::Member;
            let pin = (is_to_land && matches!(step, Step::MakeEvidence(_))).then(|| survey.tip.clone());
            let was_pinned = std::mem::replace(&mut self.pinned_tip, pin).is_some();
            if was_pinned && !matches!(step, Step::MakeEvidence(_) | Step::Land) {
                continue;
            }
            self.record_decision_behind(&step, &survey)?;
            before_turn = matches!(step, Step::Build { .. }).then(|| survey.candidate.snapshot.clone());
            // The queue moves on while it is mended or waits.
            ticket.take_if(|_| !matches!(step, Step::MakeEvidence(_) | Step::Stack));
            let is_stacking = step == Step::Stack;
            if self.take(step, &survey, &run)? == Progress::AtRest {
                ticket.filter(|_| is_stacking).into_iter().for_each(Ticket::leave_having_gone_through);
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

    fn save_and_halt(&mut self, halt: Halt) -> Result<()> {
        self.pinned_tip = None;
        self.engine.terminals.close(&self.name);
        self.close_steps()?;
        // The worktree stays, so a snapshot that cannot be taken loses nothing.
        let _ = self.save();
        self.halt(halt)
    }
}
