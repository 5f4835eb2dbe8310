//! A claimed change: what every action on it starts from.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Caller, Engine};
use crate::checks::Priority;
use crate::model::*;
use crate::os::{Stop, StopListener, lock};
use crate::project::{Footing, Project, Survey};
use crate::session::Interrupted;
use crate::store::{Claim, LockedStore, Recorder};
use crate::{Result, gate, refuse, text};

/// A shorter wait is not worth a line to the user.
const QUIET_WAIT: Duration = Duration::from_millis(250);

/// Dropping it gives up the claim.
pub(super) struct ClaimedChange {
    pub engine: Arc<Engine>,
    pub project: Project,
    pub name: ChangeName,
    pub claim: Arc<Claim>,
    /// The latest session of each reader or judge, if its service cut it short.
    pub interrupted: Arc<Mutex<HashMap<RoleName, Interrupted>>>,
    /// Where its surveys take the target to be, if not where it is now.
    pub pinned_tip: Option<CommitId>,
    /// Present if this only borrows the claim.
    part: Option<PartOfWork>,
}

/// Work on a claimed change that can be stopped by itself.
struct PartOfWork {
    stop: Stop,
    /// Passes on the stop of the whole.
    _listener: StopListener,
    priority: Priority,
}

impl Drop for ClaimedChange {
    fn drop(&mut self) {
        if self.part.is_some() {
            return;
        }
        if !self.change().is_ok_and(|change| matches!(change.phase, Phase::Halted(Halt::Waiting(_)))) {
            lock(&self.engine.starters).remove(&self.name);
        }
        self.engine.store.lock().release(&self.name, &self.claim);
    }
}

/// What holds a change, as the rest of "waiting for".
fn activity(change: &Change) -> String {
    let name = change.name();
    match (change.live_session(), &change.pending.checking) {
        (Some(session), _) => format!("the {} of {name}", session.start.role),
        (None, Some(check)) => format!("the check {check} of {name}"),
        (None, None) if change.planning.is_in_queue => format!("{name} to pass the merge queue"),
        (None, None) => format!("another command on {name}"),
    }
}

impl Engine {
    /// Claims a change. While another holds it, this waits if `may_wait` says so, and otherwise gives nothing.
    pub(super) fn claim(
        self: &Arc<Self>,
        caller: &Caller,
        name: &ChangeName,
        may_wait: impl Fn(&Change) -> bool,
    ) -> Result<Option<ClaimedChange>> {
        let mut store = self.store.lock();
        let (stream, _) = store.journal().resolve(name.as_str())?;
        let started = Instant::now();
        let mut has_told = false;
        while store.claim_on(name).is_some() {
            let change = store.change(&stream, name)?;
            if !may_wait(change) {
                return Ok(None);
            }
            let holder = activity(change);
            store = store.wait_in_line(name, &caller.stop, if has_told { Duration::MAX } else { QUIET_WAIT });
            if caller.stop.is_requested() {
                refuse!(
                    "the command was called off while it waited for {holder}",
                    "Run it again if you still want it."
                );
            }
            if !has_told && store.claim_on(name).is_some() && started.elapsed() >= QUIET_WAIT {
                caller.tell_of_wait_for(&holder);
                has_told = true;
            }
        }
        self.claim_free(&mut store, &caller.project, stream, name).map(Some)
    }

    /// As [`Self::claim`], for a command that cannot do without.
    pub(super) fn claim_or_refuse(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        may_wait: impl Fn(&Change) -> bool,
    ) -> Result<ClaimedChange> {
        let (_, located) = self.store.lock().journal().locate(name)?;
        let Some(claimed) = self.claim(caller, &located, may_wait)? else {
            refuse!(
                "{name} is being worked on",
                "Wait for it with `supervisor resume {name}`, or stop it with `supervisor cancel {name}`."
            );
        };
        claimed.settle()?;
        Ok(claimed)
    }

    /// For a change that nobody holds.
    pub(super) fn claim_free(
        self: &Arc<Self>,
        store: &mut LockedStore,
        project: &Project,
        stream: StreamId,
        name: &ChangeName,
    ) -> Result<ClaimedChange> {
        let claim = store.claim(stream, name)?;
        Ok(ClaimedChange {
            engine: self.clone(),
            project: project.clone(),
            name: name.clone(),
            claim,
            interrupted: Arc::default(),
            pinned_tip: None,
            part: None,
        })
    }
}

impl ClaimedChange {
    pub fn stop(&self) -> &Stop {
        self.part.as_ref().map_or(&self.claim.stop, |part| &part.stop)
    }

    /// That of its checks.
    pub fn priority(&self) -> Priority {
        self.part.as_ref().map(|part| part.priority).unwrap_or_default()
    }

    /// The same change with a stop of its own, which this one's also requests. Dropping it leaves the claim held.
    pub fn part(&self, priority: Priority) -> Result<Self> {
        let stop = Stop::new()?;
        Ok(Self {
            engine: self.engine.clone(),
            project: self.project.clone(),
            name: self.name.clone(),
            claim: self.claim.clone(),
            interrupted: self.interrupted.clone(),
            pinned_tip: self.pinned_tip.clone(),
            part: Some(PartOfWork { _listener: self.stop().forward_to(&stop), stop, priority }),
        })
    }

    /// Has the work on this change cancelled if `caller` goes.
    pub fn end_with(&self, caller: &Caller) -> StopListener {
        let claim = self.claim.clone();
        caller.stop.on_request(move || claim.interrupt(Halt::Cancelled))
    }

    pub fn recorder(&self) -> Recorder {
        Recorder { store: self.engine.store.clone(), stream: self.claim.stream.clone(), name: self.name.clone() }
    }

    pub fn change(&self) -> Result<Change> {
        self.engine.store.lock().change(&self.claim.stream, &self.name).cloned()
    }

    pub fn run(&self) -> Result<Option<Run>> {
        Ok(self.engine.store.lock().stream(&self.claim.stream)?.run.clone())
    }

    /// The journal must never speak of an object, a ref or a file that a power cut could still take away.
    pub fn flush_for<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<()> {
        let rests_on_files = |event: &Event| {
            use Event::*;
            match event {
                WorktreeMade | Furnished { .. } | SetupWrote { .. } | Prepared | SnapshotTaken(_) | Stacked(_) => true,
                SyncStarted(_) | Synced | LandingStarted(_) | LandingAbandoned | Landed(_) => true,
                UndoStarted(_) | UndoEnded | BuilderAssigned { .. } => true,
                // What they held must be under refs for good.
                WorktreeFreed | ChangeRemoved => true,
                SessionEnded { .. } => self.change().is_ok_and(|it| it.is_being_built()),
                _ => false,
            }
        };
        if events.into_iter().any(rests_on_files) { self.project.flush() } else { Ok(()) }
    }

    pub fn record(&self, event: Event) -> Result<()> {
        self.record_all(vec![event])
    }

    /// All or none.
    pub fn record_all(&self, events: Vec<Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.flush_for(&events)?;
        self.engine.store.amend(&self.claim.stream, &self.name, |_| Ok(events))
    }

    pub fn halt(&self, why: Halt) -> Result<()> {
        self.record(Event::Halted(self.with_cause(why)))
    }

    pub fn with_cause(&self, why: Halt) -> Halt {
        match why {
            Halt::Broken(problem) => Halt::Broken(self.project.blame_disk(problem)),
            why => why,
        }
    }

    /// Takes a snapshot, keeps it under a ref, and works out its candidate.
    pub fn survey(&self) -> Result<Survey> {
        let repo = self.project.repo()?;
        self.keep(match self.pinned_tip.clone() {
            Some(tip) => self.project.survey_at(&repo, self.change()?, Footing::at(tip))?,
            None => self.project.survey(&repo, self.change()?)?,
        })
    }

    /// The survey as of after its snapshot has been kept.
    pub fn keep(&self, survey: Survey) -> Result<Survey> {
        let Survey { change, candidate, .. } = &survey;
        // An audit leaves no ref, and a branch that has been merged is remembered as it was before.
        if change.spec.kind.audit().is_some() || candidate.obstacles.iter().any(|it| it.code == Code::EmptyDiff) {
            return Ok(survey);
        }
        if self.project.has_lost_worktree(change)? {
            return Ok(survey);
        }
        let recorded = self.change()?;
        if (&change.base, &change.workspace.dropped) != (&recorded.base, &recorded.workspace.dropped) {
            self.record(Event::Based { base: change.base.clone(), dropped: change.workspace.dropped.clone() })?;
        }
        let unapproved = gate::unapproved_paths(change, candidate, &survey.config.policy);
        let is_cleared = candidate.diff.is_some() && unapproved.iter().all(|reason| reason.code != Code::Secret);
        let repo = self.project.repo()?;
        let safe =
            if is_cleared { candidate.snapshot.clone() } else { repo.redacted(&candidate.snapshot, &change.base)? };
        self.keep_snapshot(change, &candidate.snapshot, &safe, candidate.diff.as_ref())?;
        if let Some(digest) = candidate.digest().cloned() {
            // What is only in a branch's history can go without the digest changing.
            let is_in_diff = |reason: &Reason| reason.path.as_ref().is_some_and(|path| candidate.paths.contains(path));
            let is_news = |it: &&Reason| {
                it.code == Code::Secret
                    && is_in_diff(it)
                    && !change.evidence.secrets.contains(&(digest.clone(), (*it).clone()))
            };
            let reasons: Vec<_> = candidate.hazards.iter().filter(is_news).cloned().collect();
            if !reasons.is_empty() {
                self.record(Event::SecretsFound { digest, reasons })?;
            }
        }
        Ok(Survey { change: self.change()?, ..survey })
    }

    /// Keeps the worktree's content even when there is no candidate, because the target or the configuration is broken.
    pub fn save(&self) -> Result<crate::repo::Capture> {
        let change = self.change()?;
        self.project.check_worktree(&change)?;
        let capture = self.project.repo()?.snapshot(&crate::repo::Worktree::of(&change))?;
        let is_kept =
            change.workspace.snapshot.as_ref().is_some_and(|it| (&it.tree, &it.base) == (&capture.tree, &change.base));
        if !is_kept && self.survey().is_err() {
            let safe = self.project.repo()?.redacted(&capture.tree, &change.base)?;
            self.keep_snapshot(&change, &capture.tree, &safe, None)?;
        }
        Ok(capture)
    }

    /// `safe` is `tree` as a ref may keep it.
    fn keep_snapshot(&self, change: &Change, tree: &TreeId, safe: &TreeId, diff: Option<&Diff>) -> Result<()> {
        let repo = self.project.repo()?;
        let digest = diff.map(|diff| diff.digest.clone());
        let paths = diff.map_or(&[][..], |diff| &diff.paths);
        let is_current = |latest: &Snapshot| {
            (&latest.tree, &latest.base) == (tree, &change.base) && repo.tree_of(&latest.commit).as_ref() == Ok(safe)
        };
        let commit = match &change.workspace.snapshot {
            Some(latest) if is_current(latest) => {
                if latest.digest == digest {
                    return Ok(());
                }
                latest.commit.clone()
            }
            None if repo.tree_of(&change.base)? == *tree => return Ok(()),
            _ => {
                let message = format!("Snapshot of {}\n\n{}\n", self.name, text::title(&change.spec.task, 200));
                repo.draft_commit(safe, &change.base, &message)?
            }
        };
        repo.keep_snapshot(&self.name, &commit)?;
        self.record(Event::SnapshotTaken(Snapshot {
            commit,
            tree: tree.clone(),
            base: change.base.clone(),
            digest,
            files: paths.len(),
            paths: paths.iter().take(Snapshot::MOST_PATHS).cloned().collect(),
        }))
    }
}
