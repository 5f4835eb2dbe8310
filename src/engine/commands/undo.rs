//! Taking a landing back, and keeping the journal in line with what git says has landed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::repo::LandingOutcome;
use crate::request::{ChangeRequest, Origin};
use crate::{Problem, Result, refuse, text};

#[derive(Serialize, Deserialize)]
pub struct UndoReport {
    pub change: ChangeName,
    pub landing: Landing,
    /// The change that reverts it, if it could not be taken back.
    pub revert: Option<ChangeSummary>,
    /// Where the revert clashes with later commits.
    pub conflicts: Vec<String>,
}

impl Engine {
    /// Records what git says of a change or a run, where that is news.
    pub fn follow_git(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<()> {
        let mut store = self.store.lock();
        let (id, _) = store.journal().resolve(name)?;
        let stream = store.stream(&id)?;
        let Some(head) = stream.head().filter(|head| head.landed().is_some() || head.may_have_been_merged()) else {
            return Ok(());
        };
        let head = head.name().clone();
        let stream = stream.clone();
        drop(store);
        if caller.project.corrections(&stream)?.is_empty() {
            return Ok(());
        }
        let claimed = self.claim_or_refuse(caller, head.as_str(), |change| change.phase != Phase::Working)?;
        if claimed.change()?.may_have_been_merged() {
            // Edits since then keep it open. A lead has no files, and an adopted branch may be gone.
            let _ = claimed.survey();
        }
        claimed.record_corrections()
    }

    pub fn undo(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<UndoReport> {
        let claimed = self.claim_whole(caller, name, "undo", None)?;
        let change = claimed.change()?;
        let Some(landing) = change.landed().cloned() else {
            refuse!("{name} has not landed, so there is nothing to undo", "`supervisor status` shows how it stands.");
        };
        let mut report = UndoReport { change: claimed.name.clone(), landing, revert: None, conflicts: Vec::new() };
        if claimed.take_back(caller, &report.landing)? == LandingOutcome::Overtaken {
            let (_, revert) = self.open(caller, claimed.revert_of(&change, &report.landing)?)?;
            let sync = self.sync(caller, revert.name.as_str(), None)?;
            report.conflicts = sync.conflicts.into_iter().map(|conflict| conflict.path).collect();
            report.revert = Some(revert);
        }
        Ok(report)
    }
}

impl ClaimedChange {
    fn corrections(&self) -> Result<Vec<(Option<ChangeName>, Event)>> {
        let stream = self.engine.store.lock().stream(&self.claim.stream)?.clone();
        Ok(self.project.corrections(&stream)?.into_iter().map(|(name, event)| (Some(name), event)).collect())
    }

    fn record_corrections(&self) -> Result<()> {
        let events = self.corrections()?;
        self.engine.store.lock().append(&self.claim.stream, events)
    }

    /// Whether or not the branch has moved, git now says how things stand.
    pub fn end_undo(&self) -> Result<()> {
        self.record(Event::UndoEnded)?;
        self.record_corrections()
    }

    /// Where `gc` has dropped a change's snapshots, its landed commit is the only copy of its work.
    fn keep_what_landed(&self) -> Result<()> {
        let repo = self.project.repo()?;
        let changes = self.engine.store.lock().stream(&self.claim.stream)?.changes.clone();
        let mut events = Vec::new();
        for change in changes.iter().filter(|change| !repo.keeps_snapshot_of(change.name())) {
            let Some((last, landing)) = change.workspace.snapshot.clone().zip(change.landed()) else { continue };
            let Landing { onto, commit, digest, .. } = landing.clone();
            repo.keep_snapshot(change.name(), &commit)?;
            let snapshot = Snapshot { tree: repo.tree_of(&commit)?, commit, base: onto, digest: Some(digest), ..last };
            events.push((Some(change.name().clone()), Event::SnapshotTaken(snapshot)));
        }
        self.flush_for(events.iter().map(|(_, event)| event))?;
        self.engine.store.lock().append(&self.claim.stream, events)
    }

    /// Moves the branch back, unless others may have built on the landing.
    fn take_back(&self, caller: &Caller, landing: &Landing) -> Result<LandingOutcome> {
        let repo = self.project.repo()?;
        let branch = repo.current_name(&landing.branch)?;
        let _turn = self.engine.turn_to_move(&branch, caller)?;
        let target = repo.current_name(&self.change()?.spec.target)?;
        let is_merged = landing.is_merge
            || branch != target
                && repo.find_target(&target)?.map_or(Ok(false), |tip| repo.has_landing(&tip, landing))?;
        if is_merged || repo.find_tip(&branch)?.as_ref() != Some(&landing.commit) || repo.is_pushed(&landing.commit)? {
            return Ok(LandingOutcome::Overtaken);
        }
        if let Some(adoption) = self.change()?.spec.kind.adoption()
            && repo.head_of_adopted(adoption)?.is_none()
        {
            let commit = &landing.commit;
            refuse!(
                "{adoption} is gone, so the change could not be opened again",
                "Make it anew, at {commit:.12}, and undo again."
            );
        }
        self.keep_what_landed()?;
        if landing.new_branch && repo.checkout_of(&branch)?.is_none() {
            repo.delete_branch(&branch, &landing.commit)?;
            return self.record_corrections().map(|()| LandingOutcome::Landed);
        }
        let reversal = Landing {
            branch,
            new_branch: false,
            onto: landing.commit.clone(),
            commit: landing.onto.clone(),
            parts: Vec::new(),
            ..landing.clone()
        };
        let name = &self.name;
        let reworded = |problem: Problem| {
            let next =
                format!("Nothing has moved. Finish, commit or stash that, and run `supervisor undo {name}` again.");
            Problem::new(format!("cannot move {} back: {}", reversal.branch, problem.cause), next)
        };
        repo.check_landing(&reversal).map_err(reworded)?;
        self.record(Event::UndoStarted(reversal.clone()))?;
        let outcome = repo.land(&reversal)?;
        self.end_undo()?;
        if let LandingOutcome::Undone(problem) = outcome { Err(reworded(problem)) } else { Ok(outcome) }
    }

    /// A hand-made change that starts from the landed commit, with the files as they were before it.
    fn revert_of(&self, change: &Change, landing: &Landing) -> Result<ChangeRequest> {
        let repo = self.project.repo()?;
        let target = repo.current_name(&change.spec.target)?;
        let is_on_target = repo.has_landing(&repo.tip(&target)?, landing)? || landing.is_merge;
        let target = if is_on_target { target } else { landing.branch.clone() };
        let subject = match change.spec.kind {
            ChangeKind::Lead => text::title(&change.spec.task, 60),
            _ => repo.stored_commit(&landing.commit)?.map(|it| text::headline(&it.message, 60)).unwrap_or_default(),
        };
        let subject = if subject.is_empty() { self.name.to_string() } else { subject };
        let task = format!("Revert \"{subject}\"\n\nThis takes back what landed on {}.", landing.place());
        let store = self.engine.store.lock();
        let name = text::first_free(&format!("revert-{:.50}", self.name), |it| store.is_free(&ChangeName::new(it)));
        drop(store);
        let origin = Origin { target: Some(target), ..Origin::default() };
        let mut order = ChangeRequest::by_hand(&self.project, Some(&name), task, origin)?;
        order.seed = Some(repo.draft_commit(&repo.tree_of(&landing.onto)?, &landing.commit, "Revert")?);
        order.base = landing.commit.clone();
        Ok(order)
    }
}
