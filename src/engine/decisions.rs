//! Putting what the gate says on record.

use super::claimed::ClaimedChange;
use crate::Result;
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::Survey;
use crate::workflow::Step;

/// A diff of many files may have a reason for each.
const MOST_REASONS: usize = 200;

impl ClaimedChange {
    /// Unless the gate has said the same before.
    pub fn record_decision(&self, decision: &GateDecision) -> Result<()> {
        self.record_all(Vec::from_iter(self.if_new(decision)?.map(Event::Ruled)))
    }

    fn if_new(&self, decision: &GateDecision) -> Result<Option<RecordedDecision>> {
        let mut recorded = decision.clone().into_recorded();
        recorded.reasons = abridged(&recorded.reasons);
        let is_new = self.engine.store.lock().stream(&self.claim.stream)?.decisions.get(&self.name) != Some(&recorded);
        Ok(is_new.then_some(recorded))
    }

    /// `action` is what the gate was asked to do with the diff. Nothing is recorded if it agreed.
    pub fn record_refusal(&self, action: &str, decision: &GateDecision) -> Result<()> {
        if decision.accepted {
            return Ok(());
        }
        let digest = decision.diff_sha256.as_ref().filter(|_| !decision.has(Code::EmptyDiff));
        let text = format!("to {action} {}", digest.map_or("it".to_owned(), |it| format!("diff {}", it.short())));
        let reasons = abridged(&decision.reasons);
        self.record(Event::Refused(Refusal { reasons, ..Refusal::new(Refuser::Gate, None, text) }))
    }

    /// In a run, the gate has had its say when a writer's work is sent back, halted or passed on.
    pub fn record_decision_behind(&self, step: &Step, survey: &Survey) -> Result<()> {
        let is_decision = matches!(
            step,
            Step::Build { .. } | Step::Sync | Step::Dequeue | Step::Stack | Step::Hold(_) | Step::Halt(_)
        );
        let has_work = survey.change.last_finished_turn().is_some() || !survey.candidate.paths.is_empty();
        if !(is_decision && has_work && survey.change.workspace.has_worktree) {
            return Ok(());
        }
        let decision = survey.judge();
        // Evidence that has yet to be made is no refusal.
        let objects = decision.reasons.iter().any(|it| !matches!(it.code, Code::NoEvidence | Code::StaleEvidence));
        let Some(recorded) = self.if_new(&decision)? else { return Ok(()) };
        self.record(Event::Ruled(recorded))?;
        if objects { self.record_refusal("accept", &decision) } else { Ok(()) }
    }
}

/// Keeps the start of each series of like reasons, and says how many more there are.
fn abridged(reasons: &[Reason]) -> Vec<Reason> {
    let alike = reasons.chunk_by(|one, next| one.code == next.code || (one.path.is_some() && next.path.is_some()));
    let abridge = |alike: &[Reason]| {
        let (kept, rest) = alike.split_at(alike.len().min(MOST_REASONS));
        let more = rest.first().map(|it| Reason::new(it.code, format!("and {} more", rest.len())));
        kept.iter().cloned().chain(more).collect::<Vec<_>>()
    };
    alike.flat_map(abridge).collect()
}
