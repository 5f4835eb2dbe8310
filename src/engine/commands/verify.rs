//! `verify`: the workflow's steps for the evidence that a change lacks, with a user waiting for the gate's answer.

use std::sync::Arc;

use crate::engine::claimed::ClaimedChange;
use crate::engine::steps::evidence::EvidenceOptions;
use crate::engine::{Caller, Engine};
use crate::gate::GateDecision;
use crate::model::*;
use crate::{Problem, ProblemKind, Result};

impl Engine {
    /// Produces whatever evidence is missing, and with `again` repeats the checks.
    pub fn verify(self: &Arc<Self>, caller: &Caller, name: &str, again: bool) -> Result<GateDecision> {
        self.follow_git(caller, name)?;
        let may_wait = |change: &Change| !change.is_being_built() && change.state() != ChangeState::Parked;
        let claimed = self.claim_or_refuse(caller, name, may_wait)?;
        let change = claimed.change()?;
        // Nobody else could learn an audit's verdict, so it ends with its caller.
        let _listener = change.spec.kind.audit().map(|_| claimed.end_with(caller));
        if change.landed().is_some() {
            return caller.project.judge(change);
        }
        claimed.restore_worktree()?;
        claimed.produce_evidence(again).map_err(|problem| match claimed.claim.interruption() {
            _ if !problem.is_stop() => problem,
            Some(Halt::Waiting(over_budget)) => over_budget.clone(),
            _ => Problem::new("the verification was stopped", format!("Run `supervisor verify {name}` again."))
                .of_kind(ProblemKind::Stopped),
        })?;

        // Evidence was made for one snapshot, but the answer is for the worktree as it is by now.
        let decision = claimed.survey()?.judge();
        claimed.record_decision(&decision)?;
        claimed.record_refusal("accept", &decision)?;
        claimed.record(Event::Judged { reasons: decision.reasons.clone() })?;
        drop(claimed);
        if decision.accepted {
            self.release_hold(caller, change.name())?;
        }
        Ok(decision)
    }
}

impl ClaimedChange {
    fn produce_evidence(&self, again: bool) -> Result<()> {
        let mut survey = self.survey()?;
        self.record(Event::VerifyStarted)?;
        self.make_evidence(
            &mut survey,
            &EvidenceOptions { keeps_reviewers: false, again, ..EvidenceOptions::all(self.stop()) },
        )
    }
}
