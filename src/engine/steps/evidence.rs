//! Making all the evidence that one survey lacks, outside the loop of a run.

use super::side_by_side::Candidacy;
use crate::checks::{Priority, Scratch};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::Stop;
use crate::project::Survey;
use crate::workflow::{self, Goal, Repeat, Step, Verification};
use crate::{Problem, Result};

pub struct EvidenceOptions<'a> {
    /// Ends the work with a `Stopped` problem, as the claim's own stop does.
    pub stop: &'a Stop,
    /// How many changes are to be decided before this one. Their checks get slots first.
    pub place_in_queue: usize,
    pub with_reviews: bool,
    /// The change's run, if it has one, says who reviews. Otherwise the configuration does.
    pub keeps_reviewers: bool,
    /// Also repeat the checks and trials that have a result, and the reviews that are outdated.
    pub again: bool,
}

impl<'a> EvidenceOptions<'a> {
    /// All that a change lacks for its next step.
    pub fn all(stop: &'a Stop) -> Self {
        Self { stop, place_in_queue: 0, with_reviews: true, keeps_reviewers: true, again: false }
    }
}

impl ClaimedChange {
    /// For this very candidate, whatever becomes of the worktree or the target. `survey.change` is current afterwards.
    pub fn make_evidence(&self, survey: &mut Survey, options: &EvidenceOptions) -> Result<()> {
        let mut part = self.part(Priority { position: options.place_in_queue, ..Priority::default() })?;
        let _listener = options.stop.forward_to(part.stop());
        let outcome = part.make_missing_evidence(survey, options);
        survey.change = self.change()?;
        outcome
    }

    fn make_missing_evidence(&mut self, survey: &mut Survey, options: &EvidenceOptions) -> Result<()> {
        survey.change = self.change()?;
        self.forget_failures_of_other_environments(survey)?;
        let has_other_prompt = |verdict: &Verdict| survey.has_other_prompt(verdict);
        let repeat = options
            .again
            .then(|| Repeat::of(&survey.change, &survey.candidate, &survey.config.policy, has_other_prompt));
        let run = self.run()?.filter(|_| options.keeps_reviewers);
        let goal = Goal::Verify(Verification {
            repeat: repeat.as_ref(),
            with_reviews: options.with_reviews,
            run: run.as_ref(),
        });
        // A run has used its sandbox already.
        let mut is_probed = survey.change.phase == Phase::Working;
        loop {
            match workflow::next(goal, &survey.change, &survey.candidate, &survey.config.policy) {
                Step::Decide => return Ok(()),
                _ if self.stop().is_requested() => return Err(Problem::stopped("the verification")),
                // The caller is there to be told, so nothing halts.
                Step::Halt(Halt::Broken(problem)) => return Err(problem),
                Step::Halt(Halt::Failed(problem)) => {
                    return self.record(Event::Notice { text: format!("{}. {}", problem.cause, problem.next) });
                }
                _ => {}
            }
            if !is_probed {
                self.project.sandbox(&survey.config)?.probe(Scratch::new(&self.project)?.dir())?;
                is_probed = true;
            }
            self.take_side_by_side(goal, survey, Candidacy::Fixed)?;
            if let Some(project) = self.claim.take_resumer() {
                self.project = project;
            }
            survey.change = self.change()?;
        }
    }
}
