//! What lands or is published together, with each of its changes claimed: the gate's last word, and the commits.

use super::commit_message::{Message, Wording};
use super::evidence::EvidenceOptions;
use super::threads::at_once;
use super::worktree::Freeing;
use crate::attest::Attester;
use crate::engine::Caller;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::StopListener;
use crate::project::{Footing, Series};
use crate::{Problem, ProblemKind, Result};

/// Each takes a few threads, which mostly wait for a slot.
const MOST_PARTS_AT_ONCE: usize = 64;
/// Freeing a worktree is mostly waiting for the disk.
const MOST_FREED_AT_ONCE: usize = 16;

pub struct ClaimedSeries<'a> {
    /// A plan's lead, or else the one change.
    pub head: &'a ClaimedChange,
    /// Stopping any of the changes stops them.
    pub caller: &'a Caller,
    members: Vec<ClaimedChange>,
    _listeners: Vec<StopListener>,
}

/// A series on which the gate has decided.
pub struct Judged {
    pub series: Series,
    /// The gate accepts it or is overridden, and its digest is the one that the user named.
    pub may_go: bool,
    /// What had been said to each part by then.
    said: Vec<Said>,
}

/// Keeping a snapshot is an event too, so what the user says has to be told apart from it.
#[derive(PartialEq)]
struct Said {
    task: Hash,
    findings: usize,
    mail: usize,
}

impl Said {
    fn to(change: &Change) -> Self {
        Self { task: change.task_hash(), findings: change.evidence.findings.len(), mail: change.inbox.mail.len() }
    }
}

pub struct Commits {
    /// Each on the one before. There is at least one.
    pub parts: Vec<(ChangeName, Stacked)>,
    pub top: CommitId,
    pub notices: Vec<String>,
}

#[derive(PartialEq)]
pub enum Start {
    Recorded,
    /// The user spoke after the gate had judged.
    Overtaken,
}

pub fn called_off() -> Problem {
    Problem::new("the landing was called off", "Nothing has moved. Run the command again if you still want it.")
        .of_kind(ProblemKind::Stopped)
}

/// Why the digest that the user named is not the one that there is, if it is not.
pub fn mismatch(named: Option<&str>, digest: Option<&Digest>) -> Result<Option<Reason>> {
    let Some((named, digest)) = named.zip(digest) else { return Ok(None) };
    let message = format!("the diff is now {}, not {named:.12}; read it again", digest.short());
    Ok((!digest.is_named_by(named)?).then(|| Reason::new(Code::StaleEvidence, message)))
}

impl<'a> ClaimedSeries<'a> {
    pub fn of(head: &'a ClaimedChange, caller: &'a Caller) -> Result<Self> {
        let members = if head.change()?.spec.kind == ChangeKind::Lead { head.members()? } else { Vec::new() };
        let claim = |change: &Change| head.engine.claim_or_refuse(caller, change.name().as_str(), |_| false);
        let members = members.iter().map(claim).collect::<Result<Vec<_>>>()?;
        let listeners = members.iter().chain([head]).map(|claimed| claimed.stop().forward_to(&caller.stop)).collect();
        Ok(Self { head, caller, members, _listeners: listeners })
    }

    pub fn is_plan(&self) -> bool {
        !self.members.is_empty()
    }

    /// The changes that have files.
    pub fn parts(&self) -> &[ClaimedChange] {
        if self.is_plan() { &self.members } else { std::slice::from_ref(self.head) }
    }

    pub fn claim_of(&self, change: &Change) -> &ClaimedChange {
        self.members.iter().find(|claimed| claimed.name == *change.name()).unwrap_or(self.head)
    }

    pub fn on_tip(&self) -> Result<Footing> {
        Ok(Footing::at(self.head.project.repo()?.tip(&self.head.change()?.spec.target)?))
    }

    pub fn survey(&self, footing: Footing) -> Result<Series> {
        let project = &self.head.project;
        let members = self.members.iter().map(ClaimedChange::change).collect::<Result<_>>()?;
        project.series_at(&project.repo()?, &self.head.change()?, members, footing)
    }

    /// For each part, on the one before it. The series' own decision is not brought up to date.
    pub fn make_evidence(&self, series: &mut Series, options: &EvidenceOptions) -> Result<()> {
        for parts in series.parts.chunks_mut(MOST_PARTS_AT_ONCE) {
            let lacking = parts.iter_mut().filter(|part| !part.judge().accepted);
            let made = at_once(lacking, |part| self.claim_of(&part.change).make_evidence(part, options));
            made.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    /// The series on the target's tip, with its snapshots kept.
    pub fn survey_and_keep(&self) -> Result<Series> {
        let series = self.survey(self.on_tip()?)?;
        self.keep(series)
    }

    fn keep(&self, series: Series) -> Result<Series> {
        let parts = series.parts.into_iter().map(|part| self.claim_of(&part.change).keep(part));
        Ok(Series { parts: parts.collect::<Result<_>>()?, ..series })
    }

    /// Asks the gate, on the target's tip, and records what it says. `action` is what it is asked for.
    pub fn judge(&self, action: &str, digest: Option<&str>, wording: &Wording) -> Result<Judged> {
        let mut series = self.survey(self.on_tip()?)?;
        // What the hook said of the builder's message no longer matters.
        if let ([only], Some(_)) = (&mut series.parts[..], wording.message) {
            only.config.policy.checks.iter_mut().for_each(|checks| checks.retain(|it| it.commit_to_vet().is_none()));
            series.decision = only.judge();
        }
        let said = series.parts.iter().map(|part| Said::to(&part.change)).collect();
        let mut series = self.keep(series)?;

        let decision = &mut series.decision;
        let mismatch = mismatch(digest, decision.diff_sha256.as_ref())?;
        let is_overridden = wording.overridden.is_some() && !decision.has(Code::Conflict);
        let may_go = mismatch.is_none() && (decision.accepted || is_overridden) && series.whole.is_some();
        decision.accepted &= may_go && wording.overridden.is_none();
        decision.reasons.extend(mismatch);
        for part in &series.parts {
            self.claim_of(&part.change).record_decision(&part.judge())?;
        }
        if !may_go {
            self.head.record_refusal(action, &series.decision)?;
        }
        Ok(Judged { series, may_go, said })
    }

    /// One attested commit for each part, on the series' tip.
    pub fn commit(&self, series: &Series, wording: &Wording) -> Result<Commits> {
        let repo = self.head.project.repo()?;
        let attester = Attester::at(&self.head.project, &repo, &series.tip)?;
        let mut commits = Commits { parts: Vec::new(), top: series.tip.clone(), notices: Vec::new() };
        self.tell_of_signing()?;
        for part in &series.parts {
            let diff = part.landable()?;
            let Message { text, notice } = self.claim_of(&part.change).commit_message(part, wording)?;
            let message = wording.with_trailers(&text, diff, &part.judge());
            commits.notices.extend(notice);
            let header = attester.header(part, repo.tree_of(&commits.top)?, &message, wording.overridden)?;
            let commit = self.user_commit(&diff.tree, std::slice::from_ref(&commits.top), &header, &message)?;
            let onto = std::mem::replace(&mut commits.top, commit.clone());
            commits.parts.push((part.change.name().clone(), Stacked { onto, commit, digest: diff.digest.clone() }));
        }
        Ok(commits)
    }

    pub fn tell_of_signing(&self) -> Result<()> {
        if self.head.project.repo()?.signs_commits() {
            self.caller.tell_of_wait_for("your signature, as commit.gpgsign asks");
        }
        Ok(())
    }

    pub fn user_commit(&self, tree: &TreeId, parents: &[CommitId], header: &str, message: &str) -> Result<CommitId> {
        let stop = &self.caller.stop;
        let commit = self.head.project.repo()?.user_commit(tree, parents, header, message, stop);
        commit.map_err(|problem| if stop.is_requested() { called_off() } else { problem })
    }

    /// Records the `events` that announce a step which cannot be called off.
    pub fn start(&self, judged: &Judged, events: Vec<(Option<ChangeName>, Event)>) -> Result<Start> {
        self.head.project.flush()?;
        let mut store = self.head.engine.store.lock();
        let id = &self.head.claim.stream;
        // Under the lock that `cancel` takes, so that it either stops this or finds it begun.
        if self.caller.stop.is_requested() {
            return Err(called_off());
        }
        for (part, said) in judged.series.parts.iter().zip(&judged.said) {
            if Said::to(store.change(id, part.change.name())?) != *said {
                return Ok(Start::Overtaken);
            }
        }
        store.append(id, events).map(|()| Start::Recorded)
    }

    /// Frees the agents' worktrees that hold only what has landed, and says what became of them.
    pub fn free_worktrees(&self) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        for parts in self.parts().chunks(MOST_FREED_AT_ONCE) {
            for notice in at_once(parts, free_worktree) {
                notices.extend(notice?);
            }
        }
        Ok(notices)
    }
}

fn free_worktree(claimed: &ClaimedChange) -> Result<Option<String>> {
    let change = claimed.change()?;
    let Some(landed) = change.workspace.landed_snapshot.filter(|_| !change.spec.kind.is_by_hand()) else {
        return Ok(None);
    };
    Ok(claimed.free_if_unchanged(&landed).map(Freeing::into_notice).unwrap_or_else(|problem| {
        let text = format!("the worktree stays: {}", problem.cause);
        // It has landed, whether or not this can be recorded.
        let _ = claimed.record(Event::Notice { text: text.clone() });
        Some(text)
    }))
}
