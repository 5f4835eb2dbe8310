//! Landing: the gate, the commit, and the move of the branch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::commit_message::Wording;
use super::land_options::LandOptions;
use super::series::{ClaimedSeries, Start, called_off};
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::gate::GateDecision;
use crate::model::*;
use crate::repo::LandingOutcome;
use crate::{Result, refuse};

#[derive(Serialize, Deserialize)]
pub struct LandReport {
    #[serde(flatten)]
    pub decision: GateDecision,
    /// Absent when the gate refused.
    pub landing: Option<Landing>,
    /// What became of the worktrees, and of the user's hook.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

pub enum Attempt {
    Done(Box<LandReport>),
    /// The target moved, or the user spoke, after the gate had judged.
    Overtaken,
}

/// The sole right to move one branch.
pub struct BranchTurn<'a> {
    engine: &'a Engine,
    branch: String,
}

impl Drop for BranchTurn<'_> {
    fn drop(&mut self) {
        self.engine.moving.lock().remove(&self.branch);
        self.engine.moving.notify();
    }
}

impl Engine {
    pub fn turn_to_move(&self, branch: &str, caller: &Caller) -> Result<BranchTurn<'_>> {
        let mut moving = self.moving.lock();
        if moving.contains(branch) {
            caller.tell_of_wait_for(format_args!("another landing on {branch}"));
        }
        while !moving.insert(branch.to_owned()) {
            if caller.stop.is_requested() {
                return Err(called_off());
            }
            moving = self.moving.wait_or_stop(moving, &caller.stop);
        }
        Ok(BranchTurn { engine: self, branch: branch.to_owned() })
    }

    pub fn land(self: &Arc<Self>, caller: &Caller, name: &str, options: &LandOptions) -> Result<LandReport> {
        let project = &caller.project;
        if options.overridden.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            refuse!("--override needs a reason", "Say why this lands unverified; the commit will record it.");
        }
        let claimed = self.claim_whole(caller, name, "land", options.message.as_deref())?;
        let change = claimed.change()?;
        if change.landed().is_some() {
            return Ok(LandReport { decision: project.judge(change)?, landing: None, notices: Vec::new() });
        }
        if options.branch.is_none() {
            if change.publishing.publication.is_some() {
                return claimed.merge(caller, options);
            }
            claimed.return_to_local_target()?;
        }
        // Before anything is made or signed for it.
        if let Some(branch) = &options.branch {
            project.repo()?.check_new_branch(branch)?;
        }
        claimed.check_siblings(options.branch.is_some())?;
        let series = ClaimedSeries::of(&claimed, caller)?;
        loop {
            if let Attempt::Done(report) = series.land(options)? {
                return series.tidy_after(*report);
            }
        }
    }

    /// Claims a change or a run for a `command` that takes all of it.
    pub(in crate::engine) fn claim_whole(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        command: &str,
        message: Option<&str>,
    ) -> Result<ClaimedChange> {
        self.follow_git(caller, name)?;
        // What a check or an agent is still at work on is not what the user has decided on.
        let is_between_steps = |change: &Change| {
            change.live_session().is_none()
                && change.pending.checking.is_none()
                && change.pending.parked_until.is_none()
                && (change.spec.kind != ChangeKind::Lead || change.phase != Phase::Working)
        };
        let claimed = self.claim_or_refuse(caller, name, is_between_steps)?;
        let run = &claimed.claim.stream;
        let change = claimed.change()?;
        if change.spec.kind == ChangeKind::Member && (change.landed().is_none() || command == "undo") {
            refuse!(
                "{name} is one of the changes of run {run}, which lands whole",
                "Use `supervisor {command} {run}`."
            );
        }
        if change.spec.kind == ChangeKind::Lead && message.is_some() {
            refuse!("--message is for one commit, and {run} has several", "Leave it out.");
        }
        Ok(claimed)
    }
}

impl ClaimedChange {
    /// Nothing lands on a remote's branch, so a change for one that is landed is for the user's own.
    pub fn return_to_local_target(&self) -> Result<()> {
        let repo = self.project.repo()?;
        let change = self.change()?;
        let target = &change.spec.target;
        match repo.local_counterpart(&change)? {
            Some(local) => self.retarget(&local),
            None if repo.as_remote_branch(target)?.is_none() => Ok(()),
            None => {
                let name = &self.name;
                refuse!("{target} is on a remote, so nothing can land on it here", "Use `supervisor publish {name}`.")
            }
        }
    }

    /// For a command that finds the change landed, and has nothing left to do.
    pub fn report_as_it_stands(&self, notices: Vec<String>) -> Result<LandReport> {
        let change = self.change()?;
        Ok(LandReport { landing: change.landed().cloned(), decision: self.project.judge(change)?, notices })
    }

    pub fn check_siblings(&self, is_for_a_new_branch: bool) -> Result<()> {
        let name = &self.name;
        if let Some(chosen) =
            self.engine.store.lock().chosen_sibling(&self.claim.stream)?.filter(|_| !is_for_a_new_branch)
        {
            refuse!(
                "{chosen} has landed, and {name} is another answer to the same task",
                "Remove it with `supervisor change rm {name}`, or keep it on a branch with `supervisor land {name} --branch NAME`."
            );
        }
        Ok(())
    }

    /// An event for each change in a landing, with its own commit, and then one for the whole.
    fn for_each_part(&self, whole: &Landing, event: impl Fn(Landing) -> Event) -> Vec<(Option<ChangeName>, Event)> {
        let bare = Landing { parts: Vec::new(), ..whole.clone() };
        let own = |(name, Stacked { onto, commit, digest }): (ChangeName, Stacked)| {
            (name, Landing { onto, commit, digest, ..bare.clone() })
        };
        let all = whole.parts.iter().cloned().map(own).chain([(self.name.clone(), whole.clone())]);
        all.map(|(name, landing)| (Some(name), event(landing))).collect()
    }

    pub fn record_for_each_part(&self, whole: &Landing, event: impl Fn(Landing) -> Event) -> Result<()> {
        let events = self.for_each_part(whole, event);
        self.flush_for(events.iter().map(|(_, event)| event))?;
        self.engine.store.lock().append(&self.claim.stream, events)
    }
}

impl ClaimedSeries<'_> {
    /// On the target's tip, if the gate accepts it there. Until it is on record, it can be called off.
    pub fn land(&self, options: &LandOptions) -> Result<Attempt> {
        let head = self.head;
        let repo = head.project.repo()?;
        let wording = Wording {
            message: options.message.as_deref(),
            branch: options.branch.as_deref(),
            overridden: options.overridden.as_deref(),
        };
        let judged = self.judge("land", options.digest.as_deref(), &wording)?;
        let decision = judged.series.decision.clone();
        let Some(whole) = judged.series.whole.as_ref().filter(|_| judged.may_go) else {
            return Ok(Attempt::Done(Box::new(LandReport { decision, landing: None, notices: Vec::new() })));
        };
        let commits = self.commit(&judged.series, &wording)?;
        let target = head.change()?.spec.target;
        let landing = Landing {
            branch: options.branch.clone().map_or_else(|| repo.current_name(&target), Ok)?,
            new_branch: options.branch.is_some(),
            onto: judged.series.tip.clone(),
            commit: commits.top,
            digest: whole.digest.clone(),
            overridden: options.overridden.clone(),
            parts: if self.is_plan() { commits.parts } else { Vec::new() },
            is_merge: false,
        };
        let _turn = head.engine.turn_to_move(&landing.branch, self.caller)?;
        head.check_siblings(landing.new_branch)?;
        if !landing.new_branch && repo.tip(&landing.branch)? != landing.onto {
            return Ok(Attempt::Overtaken);
        }
        repo.check_landing(&landing)?;
        if self.start(&judged, head.for_each_part(&landing, Event::LandingStarted))? == Start::Overtaken {
            return Ok(Attempt::Overtaken);
        }
        // After an error it is neither made nor undone, and whoever takes the change up next settles it.
        let outcome = repo.land(&landing)?;
        if outcome != LandingOutcome::Landed {
            head.record_for_each_part(&landing, |_| Event::LandingAbandoned)?;
            return if let LandingOutcome::Undone(problem) = outcome { Err(problem) } else { Ok(Attempt::Overtaken) };
        }
        head.record_for_each_part(&landing, Event::Landed)?;
        Ok(Attempt::Done(Box::new(LandReport { decision, landing: Some(landing), notices: commits.notices })))
    }

    /// Apart from the landing, so that nobody who waits for the branch has to wait for this.
    pub fn tidy_after(&self, mut report: LandReport) -> Result<LandReport> {
        if report.landing.is_some() {
            report.notices.extend(self.free_worktrees()?);
        }
        Ok(report)
    }
}
