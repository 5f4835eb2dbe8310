//! The user's word that passes one of the gate's reasons: approvals and dismissals.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::guards::check_open;
use crate::engine::steps::{Progress, series};
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::{Result, refuse};

#[derive(Serialize, Deserialize)]
pub struct ApprovalReport {
    pub change: ChangeName,
    pub diff_sha256: Option<Digest>,
    /// The reasons that no longer stand.
    pub approved: Vec<Reason>,
    /// Why nothing could be approved.
    pub reasons: Vec<Reason>,
    /// Whether a waiting run now goes on.
    pub resumed: bool,
}

impl Engine {
    pub fn approve(self: &Arc<Self>, caller: &Caller, name: &str, digest: Option<&str>) -> Result<ApprovalReport> {
        self.follow_git(caller, name)?;
        let (stream, change) = self.store.find(name)?;
        check_open(&change)?;
        let survey = caller.project.survey(&caller.project.repo()?.keeping_nothing()?, change)?;
        let decision = survey.judge();
        let mut report = ApprovalReport {
            change: decision.change,
            diff_sha256: decision.diff_sha256,
            approved: Vec::new(),
            reasons: Vec::from_iter(series::mismatch(digest, survey.candidate.digest())?),
            resumed: false,
        };
        let Some(digest) = report.diff_sha256.clone() else {
            return Ok(ApprovalReport { reasons: survey.candidate.obstacles, ..report });
        };
        if report.reasons.is_empty() {
            report.approved = decision.reasons.into_iter().filter(|reason| reason.approvable).collect();
        }
        if !report.approved.is_empty() {
            let covers =
                report.approved.iter().filter_map(|reason| Some((reason.code, reason.path.clone()?))).collect();
            self.store.amend(&stream, &report.change, |_| Ok(vec![Event::Approved(Approval { digest, covers })]))?;
            report.resumed = self.release_hold(caller, &report.change)? == Progress::GoesOn;
        }
        Ok(report)
    }

    pub fn dismiss(self: &Arc<Self>, caller: &Caller, finding: &FindingId, reason: String) -> Result<ChangeName> {
        if reason.trim().is_empty() {
            refuse!("dismissing a finding needs a reason", "Say why it does not apply; the journal will record it.");
        }
        let name = self.store.lock().journal().change_with(finding)?;
        let (stream, _) = self.store.find(name.as_str())?;
        self.store.amend(&stream, &name, |change| {
            check_open(change)?;
            let event = Event::FindingDismissed { finding: finding.clone(), reason };
            Ok(Vec::from_iter((!change.evidence.dismissed.contains(finding)).then_some(event)))
        })?;
        self.release_hold(caller, &name).map(|_| name)
    }
}
