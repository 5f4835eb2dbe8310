//! The workflow's one entry point.

use super::{Step, Verification, next_for_lead, run, verify};
use crate::model::*;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Take the change as far as its run asks.
    Run(&'a Run),
    /// Produce the evidence that is missing, and any that is to be repeated.
    Verify(Verification<'a>),
}

impl<'a> Goal<'a> {
    pub fn run(self) -> Option<&'a Run> {
        match self {
            Self::Run(run) => Some(run),
            Self::Verify(verification) => verification.run,
        }
    }
}

pub fn next(goal: Goal, change: &Change, candidate: &Candidate, policy: &Policy) -> Step {
    match goal {
        Goal::Verify(verification) => verify::next(verification, change, candidate, policy),
        Goal::Run(run) if needs_preflight(run, change) => Step::Preflight,
        Goal::Run(run) if change.spec.kind == ChangeKind::Lead => next_for_lead(run, change, policy),
        Goal::Run(run) => match run::next(run, change, candidate, policy) {
            // What fails only on top of the stack is mended there.
            Step::Build { .. } | Step::Sync if change.planning.queued_on.is_some() => Step::Dequeue,
            step => step,
        },
    }
}

/// Whether this is the change that a run starts with, and it has yet to try a target that the run may change.
fn needs_preflight(run: &Run, change: &Change) -> bool {
    let may_write = match change.spec.kind {
        ChangeKind::Agent => true,
        ChangeKind::Lead => !run.plan_only && (change.planning.has_opened_plan || run.plans_on(&run.route)),
        _ => false,
    };
    may_write && !change.evidence.is_preflighted
}
