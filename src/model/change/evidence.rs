//! All that the gate weighs for a change.

use std::collections::BTreeSet;

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub is_preflighted: bool,
    /// The checks that failed on the target before it began.
    pub failing_on_base: Vec<CheckResult>,
    pub waivers: Vec<Waiver>,
    pub checks: Vec<CheckResult>,
    /// The checks that have run since the change's writer last ended a turn.
    pub checked_since_turn: BTreeSet<String>,
    /// The same since the change was last taken up.
    pub checked_since_resume: BTreeSet<String>,
    pub trials: Vec<TrialResult>,
    pub repetitions: Vec<Repetition>,
    pub mutations: Vec<MutationResult>,
    pub secrets: Vec<(Digest, Reason)>,
    /// The attempt in which the first of them turned up.
    pub first_secret_in: Option<u32>,
    pub verdicts: Vec<Verdict>,
    pub findings: Vec<Finding>,
    pub dismissed: BTreeSet<FindingId>,
    pub approvals: Vec<Approval>,
}

impl Evidence {
    /// `attempts` is how many the change's writer has made.
    pub(super) fn apply(&mut self, event: &Event, attempts: u32) {
        match event {
            Event::BaseChecked(result) => {
                self.failing_on_base.retain(|earlier| earlier.name != result.name);
                if !result.has_passed() {
                    self.failing_on_base.push(result.clone());
                }
            }
            Event::Preflighted => self.is_preflighted = true,
            Event::Waived(waiver) => self.waivers.push(waiver.clone()),
            Event::WaiverEnded { check } => self.waivers.retain(|waiver| waiver.check != *check),
            Event::Forked(fork) => self.findings.clone_from(&fork.findings),
            Event::CheckFinished(result) => {
                self.checked_since_turn.insert(result.name.clone());
                self.checked_since_resume.insert(result.name.clone());
                self.checks.push(result.clone());
            }
            Event::TestsRepeated(repetition) => self.repetitions.push(repetition.clone()),
            Event::TrialFinished(result) => self.trials.push(result.clone()),
            Event::EnvironmentChanged { environment } => {
                self.checks.retain(|result| !result.is_overtaken_by(environment));
                self.trials.retain(|trial| !trial.result.is_overtaken_by(environment));
            }
            Event::MutantsTried(result) => self.mutations.push(result.clone()),
            Event::SecretsFound { digest, reasons } => {
                self.secrets.extend(reasons.iter().map(|reason| (digest.clone(), reason.clone())));
                self.first_secret_in.get_or_insert(attempts);
            }
            Event::VerdictGiven(verdict) => {
                self.findings.extend_from_slice(&verdict.findings);
                self.verdicts.push(verdict.clone());
            }
            Event::Commented(finding) => self.findings.push(finding.clone()),
            Event::FeedbackReceived(feedback) => self.findings.extend(feedback.finding.clone()),
            Event::FindingDismissed { finding, .. } => _ = self.dismissed.insert(finding.clone()),
            Event::Approved(approval) => self.approvals.push(approval.clone()),
            Event::Resumed | Event::VerifyStarted => {
                self.checked_since_resume.clear();
                self.forget_checks_that_did_not_start();
            }
            _ => {}
        }
    }

    /// They are no evidence, and stand only until someone has had the chance to mend their cause.
    pub(super) fn forget_checks_that_did_not_start(&mut self) {
        self.checks.retain(CheckResult::has_started);
        self.trials.retain(|trial| trial.result.has_started());
    }
}
