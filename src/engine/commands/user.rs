//! The user's own word on a change: messages, approvals, dismissals, and stopping or resuming its run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::engine::steps::land;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::os::lock;
use crate::project::Survey;
use crate::store::LockedStore;
use crate::{Result, refuse, request};

const SLOW_STOP: Duration = Duration::from_secs(2);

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

pub fn check_open(change: &Change) -> Result<()> {
    let name = change.name();
    if change.landed().is_some() || change.pending.landing.is_some() {
        refuse!("{name} has landed", "Start a new change for further work.");
    }
    Ok(())
}

fn is_unlanded(phase: &Phase) -> bool {
    !matches!(phase, Phase::Landed(_))
}

fn check_has_run(change: &Change) -> Result<()> {
    let (name, dir) = (change.name(), change.spec.worktree.display());
    if let Some(adoption) = change.spec.kind.adoption() {
        refuse!(
            "{name} is adopted, so it has no builder or run",
            "Commit to {adoption}, then run `supervisor verify {name}`."
        );
    }
    if change.spec.kind.is_by_hand() {
        refuse!(
            "{name} is made by hand, so it has no builder or run",
            "Edit {dir}, then run `supervisor verify {name}`."
        );
    }
    Ok(())
}

impl Engine {
    /// Has the workflow go on with a change, unless it already does, or `is_due` says no.
    pub fn continue_work(
        self: &Arc<Self>,
        caller: &Caller,
        name: &ChangeName,
        is_due: impl Fn(&Phase) -> bool,
    ) -> Result<bool> {
        let Some(claimed) = self.claim(caller, name, |change| change.phase != Phase::Working)? else { return Ok(true) };
        let change = claimed.change()?;
        if !is_due(&change.phase) {
            return Ok(false);
        }
        if change.spec.kind != ChangeKind::Member {
            claimed.record(Event::Resumed)?;
            return claimed.drive_in_background().map(|()| true);
        }
        // Its lead starts it, when its turn comes.
        let lead = ChangeName::new(&claimed.claim.stream);
        claimed.record(Event::Halted(Halt::Pending))?;
        let id = claimed.claim.stream.clone();
        drop(claimed);
        // A run lands whole, so reopening one that was cancelled reopens all that was cancelled with it.
        let is_cancelled = |change: &Change| change.phase == Phase::Halted(Halt::Cancelled);
        if is_cancelled(self.store.lock().change(&id, &lead)?) {
            self.put_in_line(&id, |change| is_cancelled(change).then_some(Halt::Pending))?;
        }
        self.continue_work(caller, &lead, is_unlanded)
    }

    /// Hands each resting member for which `place` gives one back to its lead. Says whether there were any.
    fn put_in_line(&self, id: &StreamId, place: impl Fn(&Change) -> Option<Halt>) -> Result<bool> {
        let mut store = self.store.lock();
        let members = store.stream(id)?.members().filter(|change| change.spec.kind == ChangeKind::Member);
        let events: Vec<_> =
            members.filter_map(|it| Some((Some(it.name().clone()), Event::Halted(place(it)?)))).collect();
        let are_any = !events.is_empty();
        store.append(id, events).map(|()| are_any)
    }

    /// After the user's word, a run that waited for it goes on, with the login that it was started with.
    pub fn release_hold(self: &Arc<Self>, caller: &Caller, name: &ChangeName) -> Result<bool> {
        let is_waiting = |phase: &Phase| matches!(phase, Phase::Halted(Halt::Waiting(_)));
        let stream = self.store.lock().journal().resolve(name.as_str())?.0;
        if !is_waiting(&self.store.lock().change(&stream, name)?.phase) {
            return Ok(false);
        }
        let starter = lock(&self.starters).remove(name).map(|project| caller.with(project));
        self.continue_work(starter.as_ref().unwrap_or(caller), name, is_waiting)
    }

    pub fn resume(self: &Arc<Self>, caller: &Caller, run: &str) -> Result<StreamId> {
        let (stream, _) = self.store.lock().journal().resolve(run)?;
        let Stream { run, changes, .. } = self.store.lock().stream(&stream)?.clone();
        self.unpark(&caller.project, &stream)?;
        let wants_to_land = run.is_some_and(|run| run.land);
        let is_cancelled = changes.first().is_some_and(|head| head.phase == Phase::Halted(Halt::Cancelled));
        let has_requeued = self.put_in_line(&stream, |change| match change.phase {
            _ if is_cancelled => None,
            // What mends a failure is often a commit on the target, which the queue puts under it.
            Phase::Halted(Halt::Failed(_) | Halt::Broken(_)) | Phase::Rejected if change.workspace.has_worktree => {
                Some(Halt::Ready)
            }
            Phase::Halted(Halt::Failed(_) | Halt::Broken(_) | Halt::Waiting(_) | Halt::Interrupted) => {
                Some(Halt::Pending)
            }
            _ => None,
        })?;
        for change in changes.iter().rev().filter(|change| !change.removed && change.spec.kind != ChangeKind::Member) {
            check_has_run(change)?;
            self.continue_work(caller, change.name(), |phase| match phase {
                Phase::Landed(_) | Phase::Halted(Halt::Cancelled | Halt::Done) => false,
                // The worktree or the target may have moved on since.
                Phase::Halted(Halt::Accepted { digest }) => {
                    let now = || caller.project.judge(change.clone()).ok().filter(|it| it.accepted)?.diff_sha256;
                    wants_to_land || has_requeued || now().as_ref() != Some(digest)
                }
                _ => true,
            })?;
        }
        Ok(stream)
    }

    pub fn cancel(&self, caller: &Caller, run_or_change: &str) -> Result<StreamId> {
        let mut store = self.store.lock();
        let (stream, names) = store.journal().resolve(run_or_change)?;
        // The name of a change that was removed may be another's by now.
        let is_its_own =
            |name: &&ChangeName| store.journal().stream_of(name).is_ok_and(|it| it.as_ref() == Some(&stream));
        let own: Vec<_> = names.iter().filter(is_its_own).cloned().collect();
        store.call_off_waiters(&own);
        let is_held = |store: &LockedStore, name: &ChangeName| {
            store.claim_on(name).filter(|claim| claim.stream == stream).cloned()
        };
        names.iter().filter_map(|name| is_held(&store, name)).for_each(|claim| claim.interrupt(Halt::Cancelled));
        let started = Instant::now();
        let mut has_told = false;
        while names.iter().any(|name| is_held(&store, name).is_some_and(|claim| claim.interruption().is_some())) {
            if !has_told && started.elapsed() >= SLOW_STOP {
                caller.tell_of_wait_for("the work to be saved");
                has_told = true;
            }
            store = store.wait_at_most(None, if has_told { Duration::MAX } else { SLOW_STOP });
        }
        let is_unfinished = |change: &&Change| {
            match change.phase {
                Phase::Halted(Halt::Waiting(_) | Halt::Interrupted | Halt::Pending | Halt::Ready) => true,
                // Its changes that were held up end with it.
                Phase::Halted(Halt::Failed(_) | Halt::Broken(_)) => change.planning.has_opened_plan,
                _ => false,
            }
        };
        let changes =
            store.stream(&stream)?.changes.iter().filter(|change| !change.removed && names.contains(change.name()));
        let events = changes
            .filter(is_unfinished)
            .map(|change| (Some(change.name().clone()), Event::Halted(Halt::Cancelled)))
            .collect();
        store.append(&stream, events)?;
        drop(store);
        // A planner may have opened more changes meanwhile.
        if self.store.lock().journal().resolve(run_or_change)?.1 != names {
            return self.cancel(caller, run_or_change);
        }
        own.iter().for_each(|name| self.close_terminal(name));
        Ok(stream)
    }

    /// Gives the run and the answer as it was understood.
    pub fn answer(self: &Arc<Self>, caller: &Caller, id: &QuestionId, words: &str) -> Result<(StreamId, String)> {
        if words.trim().is_empty() || words.len() > 16 << 10 {
            refuse!("an answer must have some text, and at most 16 KiB", "Give an option's number, or your own words.");
        }
        let mut store = self.store.lock();
        let names = store.journal().changes_asking(id)?;
        let (stream, _) = store.journal().resolve(names[0].as_str())?;
        let question = store.change(&stream, &names[0])?.open_questions().find(|question| question.id == *id).cloned();
        let question = question.ok_or_else(|| crate::Problem::unforeseen("the question is not in the journal"))?;
        let answer = question.answer_from(words);
        if question.is_yes_or_no() && !question.options.contains(&answer) {
            refuse!(
                "{id} takes only `yes` or `no`",
                "Answer with one of those, and say any more with `supervisor send`."
            );
        }
        let event = Event::Answered { question: id.clone(), answer: answer.clone(), basis: question.basis };
        store.append(&stream, names.iter().map(|name| (Some(name.clone()), event.clone())).collect())?;
        drop(store);
        names.iter().rev().try_for_each(|name| self.release_hold(caller, name).map(drop))?;
        Ok((stream, answer))
    }

    pub fn send(self: &Arc<Self>, caller: &Caller, name: &str, text: String) -> Result<StreamId> {
        if text.trim().is_empty() {
            refuse!("the message is empty", "Say what the builder should do.");
        }
        let (stream, change) = self.store.find(name)?;
        self.store.amend(&stream, change.name(), |change| {
            check_open(change).and(check_has_run(change))?;
            if change.spec.kind == ChangeKind::Lead {
                refuse!(
                    "{name} is a run, and a message goes to one change's builder",
                    "Name one from `supervisor status`."
                );
            }
            request::check_length(change.inbox.messages.iter().chain([&change.spec.task, &text]).map(String::len).sum())?;
            Ok(vec![Event::MessageSent { text }])
        })?;
        self.continue_work(caller, change.name(), is_unlanded).map(|_| stream)
    }

    /// The user has begun a turn in an interactive builder.
    pub fn steer(self: &Arc<Self>, caller: &Caller, name: &ChangeName, text: Option<String>) -> Result<()> {
        self.store.amend(&self.store.find(name.as_str())?.0, name, |change| {
            check_open(change)?;
            let length: usize = change.inbox.messages.iter().chain([&change.spec.task]).chain(&text).map(String::len).sum();
            Ok(vec![Event::Steered { text: text.filter(|_| request::check_length(length).is_ok()) }])
        })?;
        self.continue_work(caller, name, is_unlanded).map(drop)
    }

    pub fn comment(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        digest: Option<&str>,
        objection: Objection,
    ) -> Result<FindingId> {
        if objection.summary.trim().is_empty() || objection.summary.len() > 16 << 10 {
            refuse!("a comment must have some text, and at most 16 KiB", "For more, use `supervisor send {name}`.");
        }
        let (stream, change) = self.store.find(name)?;
        check_open(&change)?;
        let Survey { change, candidate, .. } =
            caller.project.survey(&caller.project.repo()?.keeping_nothing()?, change)?;
        if let Some(Reason { message, .. }) = land::mismatch(digest, candidate.digest())? {
            refuse!("{message}", "Then comment on the diff as it is now.");
        }
        let Some(diff) = candidate.diff.filter(|diff| !diff.paths.is_empty()) else {
            refuse!("{name} has no diff to comment on", "See why with `supervisor gate-check {name}`.");
        };
        let is_unknown = |path: &&String| !diff.paths.contains(path) && !change.spec.files().join(path).exists();
        if let Some(path) = objection.path.as_ref().filter(is_unknown) {
            refuse!("{name} has no file `{path}`", "`supervisor diff {name} --stat` lists those that it changes.");
        }
        let id = FindingId::new(self.store.next_id("F")?);
        let finding = Finding { id: id.clone(), role: None, digest: diff.digest, objection };
        let lesson = Lesson::from(&finding, change.name(), &diff.paths).map(Event::LessonLearnt);
        let events = [Event::Commented(finding)].into_iter().chain(lesson).collect();
        self.store.amend(&stream, change.name(), |change| check_open(change).map(|()| events))?;
        if !change.spec.kind.is_by_hand() {
            self.continue_work(caller, change.name(), is_unlanded)?;
        }
        Ok(id)
    }

    pub fn approve(self: &Arc<Self>, caller: &Caller, name: &str, digest: Option<&str>) -> Result<ApprovalReport> {
        let (stream, change) = self.store.find(name)?;
        check_open(&change)?;
        let survey = caller.project.survey(&caller.project.repo()?.keeping_nothing()?, change)?;
        let decision = survey.judge();
        let mut report = ApprovalReport {
            change: decision.change,
            diff_sha256: decision.diff_sha256,
            approved: Vec::new(),
            reasons: Vec::from_iter(land::mismatch(digest, survey.candidate.digest())?),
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
            report.resumed = self.release_hold(caller, &report.change)?;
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
