//! Carrying out evidence steps at once, each on a thread of its own.
//!
//! The workflow is asked again after each event of the change. What it newly wants is started, and what it no longer
//! wants is stopped.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use jiff::Timestamp;

use super::admission::Hindrance;
use super::threads::{outcome_of, spawn};
use crate::checks::{Priority, Purpose};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::Stop;
use crate::project::Survey;
use crate::store::Claim;
use crate::workflow::{self, EvidenceStep, Goal, Step};
use crate::{Problem, Result};

/// Whether the candidate of a survey stays the one to make evidence for.
#[derive(Clone, Copy, PartialEq)]
pub enum Candidacy {
    Fixed,
    /// An edit or a move of the target replaces it. That is noticed whenever a step ends.
    UntilReplaced,
}

/// What a step's thread does.
type Job = Box<dyn FnOnce(&ClaimedChange, &Survey, &Diff) -> Result<()> + Send>;

struct Running<'scope> {
    step: EvidenceStep,
    stop: Stop,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

/// Dropping it says that a step's thread is about to end, even by a panic.
struct EndNotice<'a> {
    step: EvidenceStep,
    ended: Sender<EvidenceStep>,
    claim: &'a Claim,
}

impl Drop for EndNotice<'_> {
    fn drop(&mut self) {
        let _ = self.ended.send(self.step.clone());
        self.claim.announce_news();
    }
}

/// Why no more steps are started.
enum Closing {
    /// The reviews that have begun are paid for, and their verdicts will count.
    AfterReviews,
    AtOnce,
}

struct Batch<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    claimed: &'env ClaimedChange,
    goal: Goal<'env>,
    survey: &'env Survey,
    ended: Sender<EvidenceStep>,
    running: Vec<Running<'scope>>,
    /// The reviewers that wait for a usage limit or an outage to end.
    hindered: Vec<(RoleName, Hindrance)>,
    closing: Option<Closing>,
    first_problem: Option<Problem>,
}

impl ClaimedChange {
    /// Takes the evidence steps that `goal` calls for, until none of them runs. The workflow is to be asked again then.
    pub fn take_side_by_side(&self, goal: Goal, survey: &Survey, candidacy: Candidacy) -> Result<()> {
        thread::scope(|scope| {
            let (ended, endings) = mpsc::channel();
            let mut batch = Batch {
                scope,
                claimed: self,
                goal,
                survey,
                ended,
                running: Vec::new(),
                hindered: Vec::new(),
                closing: None,
                first_problem: None,
            };
            loop {
                // First, so that whatever happens from here on ends the wait below.
                let seen = self.claim.news();
                let before = batch.running.len();
                endings.try_iter().for_each(|step| batch.join(&step));
                if batch.running.len() < before {
                    if batch.running.is_empty() {
                        return batch.first_problem.map_or(Ok(()), Err);
                    }
                    if candidacy == Candidacy::UntilReplaced {
                        batch.close_if_replaced();
                    }
                }
                if let Err(problem) = batch.follow_workflow() {
                    batch.fail(problem);
                    batch.stop_all_but_paid_work();
                }
                if batch.running.is_empty() {
                    return match (batch.first_problem.take(), batch.first_hindrance()) {
                        (Some(problem), _) => Err(problem),
                        (None, Some(hindrance)) => self.park(hindrance),
                        (None, None) => Ok(()),
                    };
                }
                self.claim.wait_for_news(
                    seen,
                    None,
                    batch.first_hindrance().map_or(Duration::MAX, Hindrance::time_to_wait),
                );
            }
        })
    }
}

impl Batch<'_, '_> {
    fn join(&mut self, step: &EvidenceStep) {
        let Some(position) = self.running.iter().position(|it| it.step == *step) else { return };
        let Running { stop, thread, .. } = self.running.remove(position);
        match outcome_of(thread) {
            Err(problem) if !(problem.is_stop() && stop.is_requested()) => self.fail(problem),
            _ => {}
        }
    }

    fn fail(&mut self, problem: Problem) {
        self.first_problem.get_or_insert(problem);
        self.closing.get_or_insert(Closing::AfterReviews);
    }

    fn close_if_replaced(&mut self) {
        if self.closing.is_some() || self.claimed.stop().is_requested() {
            return;
        }
        let Survey { candidate, config, .. } = self.survey;
        match self.claimed.survey() {
            Ok(now) if now.candidate.digest() != candidate.digest() => self.closing = Some(Closing::AtOnce),
            Ok(now) if now.candidate.diff != candidate.diff || now.config.policy.checks != config.policy.checks => {
                self.closing = Some(Closing::AfterReviews);
            }
            Ok(_) => {}
            Err(problem) => self.fail(problem),
        }
    }

    fn follow_workflow(&mut self) -> Result<()> {
        let change = self.claimed.change()?;
        let next = workflow::next(self.goal, &change, &self.survey.candidate, &self.survey.config.policy);
        for Running { step, stop, .. } in &self.running {
            let goes_on = match self.closing {
                Some(Closing::AtOnce) => false,
                Some(Closing::AfterReviews) => step.is_paid_for(&change) && next.lets_go_on(step, &change),
                None => next.lets_go_on(step, &change),
            };
            if !goes_on {
                stop.request();
            }
        }
        let wanted = match &next {
            Step::MakeEvidence(steps) if self.closing.is_none() && !self.claimed.stop().is_requested() => &steps[..],
            _ => &[],
        };
        let now = Timestamp::now();
        self.hindered.retain(|(role, it)| it.until > now && wanted.iter().any(|step| step.reviewer() == Some(role)));
        for step in wanted {
            let is_hindered = self.hindered.iter().any(|(role, _)| step.reviewer() == Some(role));
            if !is_hindered && !self.running.iter().any(|it| it.step.is_same_work(step)) {
                self.start(step, wanted, &change)?;
            }
        }
        Ok(())
    }

    /// That too, if not even the change can be read.
    fn stop_all_but_paid_work(&self) {
        let change = self.claimed.change();
        for Running { step, stop, .. } in &self.running {
            if !change.as_ref().is_ok_and(|change| step.is_paid_for(change)) {
                stop.request();
            }
        }
    }

    fn first_hindrance(&self) -> Option<Hindrance> {
        self.hindered.iter().map(|(_, hindrance)| *hindrance).min_by_key(|hindrance| hindrance.until)
    }

    /// `wanted` is all that the workflow asks of `change`.
    fn start(&mut self, step: &EvidenceStep, wanted: &[EvidenceStep], change: &Change) -> Result<()> {
        let claimed = self.claimed;
        let Survey { candidate, config, tip, .. } = self.survey;
        let survey =
            Survey { change: change.clone(), candidate: candidate.clone(), config: config.clone(), tip: tip.clone() };
        let (purpose, job): (_, Job) = match step.clone() {
            EvidenceStep::Check(check) => {
                (Purpose::Check, Box::new(move |part, survey, diff| part.check(survey, diff, &check)))
            }
            EvidenceStep::Trial(tree, check) => {
                let is_being_checked = wanted.contains(&EvidenceStep::Check(check.clone()));
                (
                    Purpose::Trial,
                    Box::new(move |part, survey, diff| part.run_trial(survey, diff, &tree, &check, is_being_checked)),
                )
            }
            EvidenceStep::RepeatTests(check) => {
                (Purpose::Repeat, Box::new(move |part, survey, diff| part.repeat_new_tests(survey, diff, &check)))
            }
            EvidenceStep::TryMutants => (Purpose::Repeat, Box::new(ClaimedChange::try_mutants)),
            EvidenceStep::Review { role: name, after } => {
                let role = match claimed.available_role(change, &claimed.reviewer(&name, &survey, self.goal.run())?)? {
                    Ok(role) => role,
                    Err(hindrance) => {
                        self.hindered.push((name, hindrance));
                        return Ok(());
                    }
                };
                let review: Job = Box::new(move |part, survey, diff| {
                    part.wait_to_retry(after)?;
                    part.review(survey, diff, &role)
                });
                (Purpose::Check, review)
            }
        };
        tracing::debug!(step = <&str>::from(step));
        let part = claimed.part(Priority { purpose, ..claimed.priority() })?;
        let stop = part.stop().clone();
        let notice = EndNotice { step: step.clone(), ended: self.ended.clone(), claim: &claimed.claim };
        let thread = spawn(self.scope, move || {
            let _notice = notice;
            job(&part, &survey, survey.landable()?)
        })?;
        self.running.push(Running { step: step.clone(), stop, thread });
        Ok(())
    }
}
