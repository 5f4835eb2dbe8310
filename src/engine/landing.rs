//! Landing: the gate, the commit, and the move of the branch.

use std::sync::{Arc, MutexGuard};

use serde::{Deserialize, Serialize};

use super::desk::Desk;
use super::message::{self, Written};
use super::{Engine, lock};
use crate::gate::Judgement;
use crate::model::*;
use crate::project::{Project, Survey};
use crate::repo::{LandingOutcome, Worktree};
use crate::{Result, refuse};

#[derive(Default, Serialize, Deserialize)]
pub struct LandOptions {
    /// The digest that the user saw.
    pub digest: Option<String>,
    pub branch: Option<String>,
    pub overridden: Option<String>,
    pub message: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct LandReport {
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Absent when the gate refused.
    pub landing: Option<Landing>,
}

pub(super) enum Attempt {
    Done(Box<LandReport>),
    /// The target moved, or the user spoke, after the gate had judged.
    Overtaken,
}

impl Engine {
    pub fn land(self: &Arc<Self>, project: &Project, name: &str, options: &LandOptions) -> Result<LandReport> {
        if options.overridden.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            refuse!("--override needs a reason", "Say why this lands unverified; the commit will record it.");
        }
        // A landing that waited for a check or an agent would still happen after the user had given up on it.
        let is_between_steps = |change: &Change| change.live_session().is_none() && change.checking.is_none();
        let desk = self.insist(project, name, is_between_steps)?;
        if desk.change()?.landed().is_some() {
            return Ok(LandReport { judgement: project.judge(desk.change()?)?, landing: None });
        }
        let turn = lock(&self.landing);
        loop {
            if let Attempt::Done(report) = desk.land(options, &turn)? {
                return Ok(*report);
            }
        }
    }
}

/// Why the digest that the user named is not the candidate's, if it is not.
pub(super) fn mismatch(named: Option<&str>, candidate: &Candidate) -> Result<Option<Reason>> {
    let Some((named, digest)) = named.zip(candidate.digest()) else { return Ok(None) };
    let message = format!("the diff is now {}, not {named:.12}; read it again", digest.short());
    Ok((!digest.is_named_by(named)?).then(|| Reason::new(Code::StaleEvidence, message)))
}

impl Desk {
    pub(super) fn land(&self, options: &LandOptions, _turn: &MutexGuard<()>) -> Result<Attempt> {
        let survey = self.survey()?;
        let Survey { change, candidate, .. } = &survey;
        let mut judgement = survey.judge();
        let mismatch = mismatch(options.digest.as_deref(), candidate)?;
        let may_land = mismatch.is_none() && (judgement.accepted || options.overridden.is_some());
        judgement.accepted &= may_land && options.overridden.is_none();
        judgement.reasons.extend(mismatch);
        let Some(diff) = candidate.landable().filter(|_| may_land) else {
            return Ok(Attempt::Done(Box::new(LandReport { judgement, landing: None })));
        };

        let repo = self.project.repo()?;
        let written = self.written_message(&survey, options)?;
        let message = message::compose(change, diff, &judgement, written, options.overridden.as_deref());
        let landing = Landing {
            branch: options.branch.clone().unwrap_or(change.spec.target.clone()),
            new_branch: options.branch.is_some(),
            onto: candidate.onto.clone(),
            commit: repo.user_commit(&diff.tree, &candidate.onto, &message)?,
            digest: diff.digest.clone(),
            overridden: options.overridden.clone(),
        };
        repo.check_landing(&landing)?;
        if !self.record_unless_overtaken(change, Event::LandingStarted(landing.clone()))? {
            return Ok(Attempt::Overtaken);
        }
        let outcome = repo.land(&landing);
        if outcome != Ok(LandingOutcome::Landed) {
            self.record(Event::LandingAbandoned)?;
            return outcome.map(|_| Attempt::Overtaken);
        }
        self.record(Event::Landed(landing.clone()))?;
        if let Err(problem) = self.free_after_landing(&candidate.snapshot) {
            self.record(Event::Notice { text: format!("the worktree stays: {}", problem.cause) })?;
        }
        Ok(Attempt::Done(Box::new(LandReport { judgement, landing: Some(landing) })))
    }

    fn written_message(&self, survey: &Survey, options: &LandOptions) -> Result<Option<Written>> {
        let Survey { change, candidate, .. } = survey;
        if let Some(message) = options.message.as_ref().filter(|message| !message.trim().is_empty()) {
            return Ok(Some(Written::ByUser(message.clone())));
        }
        if change.spec.by_hand {
            let commits = self.project.repo()?.hand_written_messages(&Worktree::of(change), &candidate.onto);
            let commits = commits.ok().filter(|commits| !commits.is_empty());
            return Ok(commits.map(|commits| Written::ByUser(commits.join("\n\n"))));
        }
        let mut answers = change
            .sessions_of(RoleKind::Writer)
            .rev()
            .filter_map(|turn| self.project.blobs().get(turn.answer.as_ref()?).ok());
        Ok(answers.find_map(|answer| message::proposed_in(&answer)).map(Written::ByBuilder))
    }
}
