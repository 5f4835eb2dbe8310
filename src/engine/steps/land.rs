//! Landing: the gate, the commit, and the move of the branch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::commit_message::Message;
use super::land_options::LandOptions;
use super::worktree::Freeing;
use crate::attest::Attester;
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::{Series, Survey};
use crate::repo::LandingOutcome;
use crate::{Problem, Result, refuse};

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

fn called_off() -> Problem {
    Problem::new("the landing was called off", "Nothing has moved. Land again if you still want it.")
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
        // What a check or an agent is still at work on is not what the user has decided to land.
        let is_between_steps = |change: &Change| {
            change.live_session().is_none()
                && change.pending.checking.is_none()
                && change.pending.parked_until.is_none()
                && (change.spec.kind != ChangeKind::Lead || change.phase != Phase::Working)
        };
        let claimed = self.claim_or_refuse(caller, name, is_between_steps)?;
        if claimed.change()?.landed().is_some() {
            return Ok(LandReport { decision: project.judge(claimed.change()?)?, landing: None, notices: Vec::new() });
        }
        let run = &claimed.claim.stream;
        let change = claimed.change()?;
        if change.spec.kind == ChangeKind::Member {
            refuse!("{name} is one of the changes of run {run}, which lands whole", "Use `supervisor land {run}`.");
        }
        if change.spec.kind == ChangeKind::Lead && options.message.is_some() {
            refuse!("--message is for one commit, and {run} has several", "Leave it out.");
        }
        // Before anything is made or signed for it.
        if let Some(branch) = &options.branch {
            project.repo()?.check_new_branch(branch)?;
        }
        claimed.check_siblings(options)?;
        loop {
            if let Attempt::Done(report) = claimed.land(caller, options)? {
                return Ok(*report);
            }
        }
    }
}

/// Why the digest that the user named is not the one that there is, if it is not.
pub fn mismatch(named: Option<&str>, digest: Option<&Digest>) -> Result<Option<Reason>> {
    let Some((named, digest)) = named.zip(digest) else { return Ok(None) };
    let message = format!("the diff is now {}, not {named:.12}; read it again", digest.short());
    Ok((!digest.is_named_by(named)?).then(|| Reason::new(Code::StaleEvidence, message)))
}

impl ClaimedChange {
    fn check_siblings(&self, options: &LandOptions) -> Result<()> {
        let name = &self.name;
        if let Some(chosen) =
            self.engine.store.lock().chosen_sibling(&self.claim.stream)?.filter(|_| options.branch.is_none())
        {
            refuse!(
                "{chosen} has landed, and {name} is another answer to the same task",
                "Remove it with `supervisor change rm {name}`, or keep it on a branch with `supervisor land {name} --branch NAME`."
            );
        }
        Ok(())
    }

    /// Lands this change or, for a lead, all of its run's. Until it is on record, it can be called off.
    pub fn land(&self, caller: &Caller, options: &LandOptions) -> Result<Attempt> {
        let repo = self.project.repo()?;
        let is_lead = self.change()?.spec.kind == ChangeKind::Lead;
        let members = if is_lead { self.members()? } else { Vec::new() };
        let claim = |change: &Change| self.engine.claim_or_refuse(caller, change.name().as_str(), |_| false);
        let members_claimed = members.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let claim_of =
            |part: &Survey| members_claimed.iter().find(|claimed| claimed.name == *part.change.name()).unwrap_or(self);
        let _listeners: Vec<_> =
            members_claimed.iter().chain([self]).map(|claimed| claimed.stop().forward_to(&caller.stop)).collect();

        let seen = self.change()?;
        let members = members_claimed.iter().map(ClaimedChange::change).collect::<Result<_>>()?;
        let Series { mut parts, mut decision, whole, tip } = self.project.series(&repo, &seen, members)?;
        // What the hook said of the builder's message no longer matters.
        if let ([only], Some(_)) = (&mut parts[..], &options.message) {
            only.config.policy.checks.iter_mut().for_each(|checks| checks.retain(|it| it.commit_to_vet().is_none()));
            decision = only.judge();
        }
        // Keeping a snapshot is an event too, so what the user said meanwhile has to be told apart from it.
        let word = |change: &Change| (change.task_hash(), change.evidence.findings.len(), change.inbox.mail.len());
        let judged: Vec<_> = parts.iter().map(|part| word(&part.change)).collect();
        let parts = parts.into_iter().map(|part| claim_of(&part).keep(part)).collect::<Result<Vec<_>>>()?;

        let mismatch = mismatch(options.digest.as_deref(), decision.diff_sha256.as_ref())?;
        let is_overridden = options.overridden.is_some() && !decision.has(Code::Conflict);
        let may_land = mismatch.is_none() && (decision.accepted || is_overridden);
        decision.accepted &= may_land && options.overridden.is_none();
        decision.reasons.extend(mismatch);
        for part in &parts {
            claim_of(part).record_decision(&part.judge())?;
        }
        let Some(whole) = whole.filter(|_| may_land) else {
            self.record_refusal("land", &decision)?;
            return Ok(Attempt::Done(Box::new(LandReport { decision, landing: None, notices: Vec::new() })));
        };
        let attester = Attester::at(&self.project, &repo, &tip)?;
        let overridden = options.overridden.as_deref();
        let mut top = tip.clone();
        let mut commits = Vec::new();
        let mut notices = Vec::new();
        if repo.signs_commits() {
            caller.tell_of_wait_for("your signature, as commit.gpgsign asks");
        }
        for part in &parts {
            let diff = part.landable()?;
            let Message { text: message, notice } = claim_of(part).commit_message(part, options)?;
            notices.extend(notice);
            let header = attester.header(part, repo.tree_of(&top)?, &message, overridden)?;
            let commit = repo.user_commit(&diff.tree, &top, &header, &message, &caller.stop);
            let commit = commit.map_err(|problem| if caller.stop.is_requested() { called_off() } else { problem })?;
            let onto = std::mem::replace(&mut top, commit.clone());
            commits.push((part.change.name().clone(), Stacked { onto, commit, digest: diff.digest.clone() }));
        }
        let landing = Landing {
            branch: options.branch.clone().map_or_else(|| repo.current_name(&seen.spec.target), Ok)?,
            new_branch: options.branch.is_some(),
            onto: tip,
            commit: top,
            digest: whole.digest,
            overridden: options.overridden.clone(),
            parts: if is_lead { commits } else { Vec::new() },
        };
        let turn = self.engine.turn_to_move(&landing.branch, caller)?;
        self.check_siblings(options)?;
        if !landing.new_branch && repo.tip(&landing.branch)? != landing.onto {
            return Ok(Attempt::Overtaken);
        }
        repo.check_landing(&landing)?;
        self.project.flush()?;
        {
            let mut store = self.engine.store.lock();
            let id = &self.claim.stream;
            // Under the lock that `cancel` takes, so that it either stops this or finds it begun.
            if caller.stop.is_requested() {
                return Err(called_off());
            }
            for (part, judged) in parts.iter().zip(judged) {
                if word(store.change(id, part.change.name())?) != judged {
                    return Ok(Attempt::Overtaken);
                }
            }
            store.append(id, self.for_each_part(&landing, Event::LandingStarted))?;
        }
        // After an error it is neither made nor undone, and whoever takes the change up next settles it.
        let outcome = repo.land(&landing)?;
        if outcome != LandingOutcome::Landed {
            self.record_for_each_part(&landing, |_| Event::LandingAbandoned)?;
            return if let LandingOutcome::Undone(problem) = outcome { Err(problem) } else { Ok(Attempt::Overtaken) };
        }
        self.record_for_each_part(&landing, Event::Landed)?;
        drop(turn);
        for part in parts.iter().filter(|part| !part.change.spec.kind.is_by_hand()) {
            let claimed = claim_of(part);
            let freeing = claimed.free_if_unchanged(&part.candidate.snapshot);
            notices.extend(freeing.map(Freeing::into_notice).unwrap_or_else(|problem| {
                let text = format!("the worktree stays: {}", problem.cause);
                // It has landed, whether or not this can be recorded.
                let _ = claimed.record(Event::Notice { text: text.clone() });
                Some(text)
            }));
        }
        Ok(Attempt::Done(Box::new(LandReport { decision, landing: Some(landing), notices })))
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
