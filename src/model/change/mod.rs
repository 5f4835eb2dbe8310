//! The state of one change, folded from its events. Each of its parts folds the events that concern it.

mod dispute;
mod evidence;
mod inbox;
mod pending;
mod planning;
mod publishing;
mod workspace;

use std::collections::BTreeMap;

pub use dispute::Dispute;
pub use evidence::Evidence;
pub use inbox::Inbox;
use jiff::Timestamp;
pub use pending::{Activity, Pending, Work};
pub use planning::Planning;
pub use publishing::Publishing;
pub use workspace::Workspace;

use super::*;

#[derive(Clone, Debug)]
pub struct Change {
    pub spec: ChangeSpec,
    pub fork: Option<Fork>,
    /// Where its work began, if that was before it had a builder.
    pub takeover: Option<Takeover>,
    pub opened_at: Timestamp,
    pub updated_at: Timestamp,
    /// Its latest event, by which a decision can tell that it has been overtaken.
    pub revision: i64,
    pub phase: Phase,
    pub removed: bool,
    pub base: CommitId,
    pub sessions: Vec<Session>,
    /// Sessions held before the change was last taken up. Their setbacks are forgotten.
    pub sessions_before_resume: usize,
    pub workspace: Workspace,
    pub inbox: Inbox,
    pub evidence: Evidence,
    pub planning: Planning,
    pub publishing: Publishing,
    pub pending: Pending,
}

#[derive(Clone, Debug)]
pub struct Takeover {
    /// The user's branch, and its head.
    pub adoption: Option<Adoption>,
    pub head: Option<CommitId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// In the user's hands, and never judged as it is.
    Editing,
    Working,
    Halted(Halt),
    /// Refused by the last `verify`.
    Rejected,
    Landed(Landing),
}

/// The last of `sessions` that are all of `role`, the latest first. Judges work side by side, and interrupt nobody.
fn in_a_row<'a>(sessions: &'a [Session], role: &RoleName) -> impl Iterator<Item = &'a Session> {
    let counts = move |session: &&Session| session.start.role == *role || session.start.role_kind != RoleKind::Judge;
    sessions.iter().rev().filter(counts).take_while(move |session| session.start.role == *role)
}

impl Change {
    pub fn new(spec: ChangeSpec, at: Timestamp) -> Self {
        Self {
            fork: None,
            takeover: None,
            opened_at: at,
            updated_at: at,
            revision: 0,
            phase: if spec.kind.is_by_hand() { Phase::Editing } else { Phase::Working },
            removed: false,
            base: spec.base.clone(),
            spec,
            sessions: Vec::new(),
            sessions_before_resume: 0,
            workspace: Workspace::default(),
            inbox: Inbox::default(),
            evidence: Evidence::default(),
            planning: Planning::default(),
            publishing: Publishing::default(),
            pending: Pending::default(),
        }
    }

    pub fn apply(&mut self, event: &Event) {
        let attempts = self.attempts();
        self.apply_to_whole(event);
        self.workspace.apply(event);
        self.inbox.apply(event, attempts);
        self.evidence.apply(event, attempts);
        self.planning.apply(event, self.revision, self.updated_at);
        self.publishing.apply(event, self.workspace.snapshot.as_ref(), self.sessions.len());
        self.pending.apply(event, self.updated_at);
    }

    /// What concerns its own fields, or several of its parts.
    fn apply_to_whole(&mut self, event: &Event) {
        match event {
            Event::Forked(fork) => self.fork = Some(fork.clone()),
            Event::Resumed => {
                self.phase = Phase::Working;
                self.sessions_before_resume = self.sessions.len();
            }
            Event::VerifyStarted => self.sessions_before_resume = self.sessions.len(),
            Event::Halted(halt) => self.phase = Phase::Halted(halt.clone()),
            Event::Readopted(spec) => {
                self.spec = *spec.clone();
                self.phase = Phase::Editing;
            }
            Event::Based { base, .. } => self.base = base.clone(),
            Event::Retargeted { target } => self.spec.target.clone_from(target),
            Event::Relocated { root, worktree, private } => {
                self.spec.root.clone_from(root);
                self.spec.worktree.clone_from(worktree);
                self.spec.private.clone_from(private);
            }
            Event::Stacked(entry) => self.phase = Phase::Halted(Halt::Accepted { digest: entry.digest.clone() }),
            Event::SessionStarted(start) => self.sessions.push(Session::new(start.clone())),
            Event::ConversationOpened { session, conversation } => {
                if let Some(session) = self.session_mut(session) {
                    session.conversation = Some(conversation.clone());
                }
            }
            Event::SessionEnded { session, ending, answer } => self.end_session(session, ending, answer.clone()),
            Event::SnapshotTaken(_) if self.spec.kind.is_by_hand() && self.landed().is_none() => {
                self.phase = Phase::Editing
            }
            // Losing a race to a sibling is no fault of the builder's. The stack's growth bounds how often it can.
            Event::SyncStarted(sync) if self.planning.queued_on.is_some() && !sync.conflicts.is_empty() => {
                self.inbox.attempts_before_message += 1;
            }
            Event::Synced => {
                if let Some(sync) = self.pending.syncing.take() {
                    self.base = sync.onto;
                    self.planning.frozen.extend(sync.frozen);
                    self.workspace.take_in_merge(sync.conflicts);
                }
            }
            Event::Judged { reasons } => self.judged(reasons.is_empty()),
            Event::Landed(landing) => self.phase = Phase::Landed(landing.clone()),
            Event::Unlanded => self.reopen(),
            Event::BuilderAssigned { spec, head } => {
                self.takeover = Some(Takeover { adoption: self.spec.kind.adoption().cloned(), head: head.clone() });
                self.spec = *spec.clone();
                self.phase = Phase::Halted(Halt::Interrupted);
            }
            Event::Pushed(publication) => self.pushed(publication),
            Event::ChangeRemoved => self.removed = true,
            _ => {}
        }
    }

    fn pushed(&mut self, publication: &Publication) {
        // What comes back from the remote gets an allowance of its own.
        if self.publishing.publication.is_none() {
            self.inbox.attempts_before_message = self.attempts();
        }
        if self.phase != Phase::Working {
            self.phase = Phase::Halted(Halt::Accepted { digest: publication.digest.clone() });
        }
    }

    fn reopen(&mut self) {
        let Some(Landing { digest, overridden, .. }) = self.landed().cloned() else { return };
        self.phase = if overridden.is_some() { Phase::Rejected } else { Phase::Halted(Halt::Accepted { digest }) };
        // One that was freed then counts as lost, and is made again from its snapshot when it is needed.
        self.workspace.has_worktree = self.spec.kind != ChangeKind::Lead && self.spec.kind.adoption().is_none();
    }

    fn end_session(&mut self, id: &SessionId, ending: &Ending, answer: Option<Hash>) {
        let Some(session) = self.session_mut(id) else { return };
        session.ending = Some(ending.clone());
        session.answer = answer;
        let is_writer = session.start.role_kind == RoleKind::Writer;
        let has_finished = ending.how == How::Finished;
        let role = session.start.role.clone();
        if has_finished && !is_writer {
            self.pending.unused_answers.insert(role);
        } else {
            self.pending.unused_answers.remove(&role);
        }
        if has_finished && is_writer {
            self.workspace.unseen_conflicts.clear();
            self.evidence.checked_since_turn.clear();
            self.evidence.forget_checks_that_did_not_start();
        }
    }

    /// A run that still has something to do keeps its phase, so that `resume` finds it.
    fn judged(&mut self, accepted: bool) {
        let digest = self.workspace.snapshot.as_ref().and_then(|snapshot| snapshot.digest.clone()).filter(|_| accepted);
        match (&self.phase, digest) {
            (
                Phase::Working
                | Phase::Landed(_)
                | Phase::Halted(Halt::Waiting(_) | Halt::Interrupted | Halt::Pending | Halt::Ready),
                _,
            ) => {}
            (_, Some(digest)) => self.phase = Phase::Halted(Halt::Accepted { digest }),
            (Phase::Halted(Halt::Failed(_) | Halt::Broken(_) | Halt::Cancelled), None) => {}
            (_, None) => self.phase = Phase::Rejected,
        }
    }

    pub(super) fn session_mut(&mut self, id: &SessionId) -> Option<&mut Session> {
        self.sessions.iter_mut().rfind(|session| session.start.session == *id)
    }

    /// What it stands on, in words.
    pub fn stands_on(&self) -> &str {
        if self.spec.kind == ChangeKind::Member { "its run's stack" } else { &self.spec.target }
    }

    pub fn name(&self) -> &ChangeName {
        &self.spec.name
    }

    pub fn sessions_of(&self, kind: RoleKind) -> impl DoubleEndedIterator<Item = &Session> {
        self.sessions.iter().filter(move |session| session.start.role_kind == kind)
    }

    /// Only judges can be several.
    pub fn live_sessions(&self) -> impl DoubleEndedIterator<Item = &Session> {
        self.sessions.iter().filter(|session| session.ending.is_none())
    }

    /// The latest of them.
    pub fn live_session(&self) -> Option<&Session> {
        self.live_sessions().next_back()
    }

    pub fn is_in_session(&self, role: &RoleName) -> bool {
        self.live_sessions().any(|session| session.start.role == *role)
    }

    /// The session of `role` that no other has followed, apart from those of other judges.
    pub fn latest_session_of<'a>(&'a self, role: &RoleName) -> Option<&'a Session> {
        in_a_row(&self.sessions, role).next()
    }

    /// How the sessions of `role` have ended since one finished or the change was taken up, the latest first.
    pub fn setbacks_of<'a>(&'a self, role: &RoleName) -> impl Iterator<Item = (&'a SessionStart, &'a Ending)> {
        let sessions = in_a_row(&self.sessions[self.sessions_before_resume..], role);
        let endings = sessions.filter_map(|session| Some((&session.start, session.ending.as_ref()?)));
        endings.take_while(|(_, ending)| ending.how != How::Finished)
    }

    pub fn is_being_built(&self) -> bool {
        self.live_session().is_some_and(|session| session.start.role_kind == RoleKind::Writer)
    }

    pub fn last_finished_turn(&self) -> Option<&Session> {
        self.sessions_of(RoleKind::Writer).rfind(|session| session.ended(How::Finished))
    }

    /// The sessions of the writer whose turn it is.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &Session> {
        self.sessions_of(RoleKind::Writer).filter(|session| !self.planning.stages_done.contains(&session.start.role))
    }

    pub fn has_read(&self, role: &RoleName) -> bool {
        self.planning.reviser.as_ref() != Some(role) && self.planning.documents.iter().any(|(author, _)| author == role)
    }

    /// The user's uncommitted work, if that is what it started with.
    pub fn uncommitted(&self) -> Option<&CommitId> {
        self.spec.seed.as_ref().filter(|_| !self.is_taken_over())
    }

    /// Whether it started with files that another builder or a person had written for it.
    pub fn is_taken_over(&self) -> bool {
        self.fork.is_some() || self.takeover.is_some()
    }

    /// The user's branch or worktree that it is, or began as.
    pub fn origin(&self) -> Option<&Adoption> {
        self.spec.kind.adoption().or_else(|| self.takeover.as_ref()?.adoption.as_ref())
    }

    /// Whether its files, as they were last saved, are those that were published.
    pub fn is_as_published(&self) -> bool {
        self.workspace.snapshot.as_ref().map(|snapshot| &snapshot.tree) == self.publishing.published_snapshot.as_ref()
    }

    /// Whether it is on a remote that has no forge to say when it is merged, and nothing is being done to it.
    pub fn may_have_been_merged(&self) -> bool {
        let Publishing { publication, pull_request, .. } = &self.publishing;
        publication.is_some() && pull_request.is_none() && self.landed().is_none() && !self.is_at_work()
    }

    /// Whether the remote has it as it was last accepted.
    pub fn is_published(&self) -> bool {
        let published = self.publishing.publication.as_ref().map(|publication| &publication.digest);
        matches!(&self.phase, Phase::Halted(Halt::Accepted { digest }) if Some(digest) == published)
    }

    /// Whether something has been said to its builder since the last turn, and not called off.
    pub fn is_owed_a_turn(&self) -> bool {
        let has_builder = self.turns().next().is_some() && self.phase != Phase::Halted(Halt::Cancelled);
        has_builder && !self.removed && self.has_unread()
    }

    pub fn has_unread(&self) -> bool {
        !self.unread_messages().is_empty() || self.inbox.has_news
    }

    pub fn is_waived(&self, check: &Check, policy: &Policy) -> bool {
        self.evidence.waivers.iter().any(|it| it.check == check.name && it.definition == policy.definition(check))
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.inbox.questions.iter().filter(|(_, answer)| answer.is_none()).map(|(question, _)| question)
    }

    /// Its entry in its run's stack, unless it has been reopened since.
    pub fn stacked(&self) -> Option<&Stacked> {
        let (entry, _) = self.planning.last_stacked.as_ref()?;
        matches!(&self.phase, Phase::Halted(Halt::Accepted { digest }) if *digest == entry.digest).then_some(entry)
    }

    /// Those that have been in the stack keep their order, so that their evidence still holds where it can.
    pub fn place_in_line(&self) -> (bool, i64) {
        self.planning.last_stacked.as_ref().map_or((true, self.revision), |(_, at)| (false, *at))
    }

    /// The limit that keeps a writer from `path`, if one does. `writes` is that writer's own.
    pub fn limit_on<'a>(&'a self, path: &str, writes: &'a Globs) -> Option<&'a Globs> {
        let limits = [&self.spec.owns, &self.spec.confines]
            .into_iter()
            .chain(Some(writes).filter(|_| !self.planning.frozen.contains_key(path)));
        limits.filter(|_| !self.inbox.granted.iter().any(|paths| paths.covers(path))).find(|limit| !limit.allows(path))
    }

    /// Each path's last conflict.
    pub fn latest_conflicts(&self) -> impl Iterator<Item = &Conflict> {
        self.workspace
            .conflicts
            .iter()
            .map(|conflict| (&conflict.path, conflict))
            .collect::<BTreeMap<_, _>>()
            .into_values()
    }

    pub fn unmarked_conflicts(&self) -> impl Iterator<Item = &Conflict> {
        self.latest_conflicts().filter(|conflict| conflict.unmarked.is_some())
    }

    /// Whether `reason` is about a file that its writer must leave alone.
    pub fn is_frozen(&self, reason: &Reason) -> bool {
        reason.path.as_ref().is_some_and(|path| self.planning.frozen.contains_key(path))
    }

    /// The first writer before the last that has yet to do its part.
    pub fn open_stage(&self) -> Option<&RoleName> {
        self.spec.stages.iter().find(|role| !self.planning.stages_done.contains(role))
    }

    pub fn attempts(&self) -> u32 {
        self.turns().next_back().map_or(0, |session| session.start.attempt)
    }

    /// Grows with everything that its writer should hear of.
    pub fn things_to_tell(&self) -> usize {
        let answers = self.inbox.questions.iter().filter(|(_, answer)| answer.is_some()).count();
        self.inbox.messages.len()
            + self.inbox.mail.len()
            + self.evidence.findings.len()
            + self.inbox.granted.len()
            + answers
    }

    pub fn messages_read(&self) -> usize {
        self.last_finished_turn().map_or(0, |turn| turn.start.messages)
    }

    /// The user's messages that no finished turn has seen.
    pub fn unread_messages(&self) -> &[String] {
        if self.messages_read() < self.inbox.messages_to_deliver {
            &self.inbox.messages[self.messages_read()..]
        } else {
            &[]
        }
    }

    /// The session that opened the latest interactive builder's terminal.
    pub fn terminal(&self) -> Option<&SessionId> {
        self.sessions_of(RoleKind::Writer).next_back()?.start.terminal.as_ref()
    }

    /// Each role's latest verdict on `digest`.
    pub fn verdicts_on(&self, digest: Option<&Digest>) -> impl Iterator<Item = &Verdict> {
        let all = self.evidence.verdicts.iter().filter(|verdict| Some(&verdict.digest) == digest);
        all.map(|verdict| (&verdict.role, verdict)).collect::<BTreeMap<_, _>>().into_values()
    }

    /// The blocking findings that stand against `digest`.
    pub fn open_findings<'a>(&'a self, digest: &'a Digest) -> impl Iterator<Item = &'a Finding> {
        let resolves = move |verdict: &Verdict, finding: &Finding| {
            verdict.digest == *digest && finding.is_for(&verdict.role) && verdict.resolved.contains(&finding.id)
        };
        self.standing_findings().filter(move |finding| {
            finding.digest == *digest || !self.evidence.verdicts.iter().any(|verdict| resolves(verdict, finding))
        })
    }

    pub fn landed(&self) -> Option<&Landing> {
        match &self.phase {
            Phase::Landed(landing) => Some(landing),
            _ => None,
        }
    }

    /// A run makes its worktree again; a hand-made change is nothing without it.
    pub fn is_half_made(&self) -> bool {
        self.spec.kind.is_by_hand()
            && self.spec.kind.adoption().is_none()
            && !self.workspace.has_worktree
            && self.landed().is_none()
    }

    pub fn is_at_work(&self) -> bool {
        self.phase == Phase::Working || self.live_session().is_some() || self.pending.checking.is_some()
    }

    /// Whether a new supervisor has anything to settle.
    pub fn is_active(&self) -> bool {
        !self.removed
            && (self.is_at_work()
                || self.is_half_made()
                || self.pending.syncing.is_some()
                || self.pending.landing.is_some()
                || self.pending.undoing.is_some()
                || self.planning.is_in_queue)
    }
}
