//! The state of one change, folded from its events.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::*;

#[derive(Clone, Debug)]
pub struct Change {
    pub spec: ChangeSpec,
    pub opened_at: Timestamp,
    pub updated_at: Timestamp,
    /// Its latest event, by which a decision can tell that it has been overtaken.
    pub revision: i64,
    pub phase: Phase,
    pub base: CommitId,
    pub snapshot: Option<Snapshot>,
    pub prepared: bool,
    /// The worktree's content before and after each setup that changed it.
    pub setups: Vec<(TreeId, TreeId)>,
    pub has_worktree: bool,
    pub removed: bool,

    pub messages: Vec<String>,
    /// How many of them there were after the last that came by `send`; those typed to a builder need no delivering.
    pub messages_to_deliver: usize,
    /// The user has begun a turn that no session has taken up yet.
    pub is_steered: bool,
    /// The user has commented since the builder was last prompted.
    pub has_new_comment: bool,
    pub sessions: Vec<Session>,
    /// Attempts made before the user last spoke. Their word renews the allowance.
    pub attempts_before_message: u32,
    /// Sessions held before the change was last taken up. Their setbacks are forgotten.
    pub sessions_before_resume: usize,

    /// Paths that merges left to resolve.
    pub conflicts: Vec<Conflict>,
    /// Those that were written since a builder last finished a turn.
    pub unseen_conflicts: BTreeSet<String>,

    pub checks: Vec<CheckResult>,
    pub verdicts: Vec<Verdict>,
    pub findings: Vec<Finding>,
    pub dismissed: BTreeSet<FindingId>,
    pub approvals: Vec<Approval>,

    // Side effects that were announced and have not been concluded.
    pub checking: Option<String>,
    pub syncing: Option<Sync>,
    pub landing: Option<Landing>,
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

impl Change {
    pub fn new(spec: ChangeSpec, at: Timestamp) -> Self {
        Self {
            opened_at: at,
            updated_at: at,
            revision: 0,
            phase: if spec.by_hand { Phase::Editing } else { Phase::Working },
            base: spec.base.clone(),
            spec,
            snapshot: None,
            prepared: false,
            setups: Vec::new(),
            has_worktree: false,
            removed: false,
            messages: Vec::new(),
            messages_to_deliver: 0,
            is_steered: false,
            has_new_comment: false,
            sessions: Vec::new(),
            attempts_before_message: 0,
            sessions_before_resume: 0,
            conflicts: Vec::new(),
            unseen_conflicts: BTreeSet::new(),
            checks: Vec::new(),
            verdicts: Vec::new(),
            findings: Vec::new(),
            dismissed: BTreeSet::new(),
            approvals: Vec::new(),
            checking: None,
            syncing: None,
            landing: None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event.clone() {
            Event::RunStarted(_) | Event::Notice { .. } | Event::ChangeOpened(_) => {}
            Event::WorktreeMade => self.has_worktree = true,
            Event::SetupWrote { before, after } => self.setups.push((before, after)),
            Event::Prepared => self.prepared = true,
            Event::Resumed => (self.phase, self.sessions_before_resume) = (Phase::Working, self.sessions.len()),
            Event::Halted(halt) => self.phase = Phase::Halted(halt),
            Event::MessageSent { text } => {
                self.messages.push(text);
                (self.messages_to_deliver, self.attempts_before_message) = (self.messages.len(), self.attempts());
            }
            Event::Steered { text } => {
                self.messages.extend(text);
                (self.is_steered, self.attempts_before_message) = (true, self.attempts());
            }
            Event::Commented(finding) => {
                self.findings.push(finding);
                (self.has_new_comment, self.attempts_before_message) = (true, self.attempts());
            }
            Event::SessionStarted(start) => {
                if start.role_kind == RoleKind::Writer {
                    self.is_steered = false;
                    self.has_new_comment &= start.prompt.is_none();
                }
                self.sessions.push(Session { start, conversation: None, ending: None, answer: None });
            }
            Event::ConversationOpened { session, conversation } => {
                if let Some(session) = self.session_mut(&session) {
                    session.conversation = Some(conversation);
                }
            }
            Event::SessionEnded { session, ending, answer } => {
                let Some(session) = self.session_mut(&session) else { return };
                (session.ending, session.answer) = (Some(ending), answer);
                if session.start.role_kind == RoleKind::Writer && session.ended(How::Finished) {
                    self.unseen_conflicts.clear();
                }
            }
            Event::SnapshotTaken(snapshot) => {
                if self.spec.by_hand && self.landed().is_none() {
                    self.phase = Phase::Editing;
                }
                self.snapshot = Some(snapshot);
            }
            Event::SyncStarted(sync) => self.syncing = Some(sync),
            Event::Synced => {
                let Some(sync) = self.syncing.take() else { return };
                self.base = sync.onto;
                self.unseen_conflicts.extend(sync.conflicts.iter().map(|conflict| conflict.path.clone()));
                self.conflicts.extend(sync.conflicts);
            }
            Event::CheckStarted { name } => self.checking = Some(name),
            Event::CheckFinished(result) => {
                self.checking = None;
                self.checks.push(result);
            }
            Event::CheckAbandoned => self.checking = None,
            Event::VerdictGiven(verdict) => {
                self.findings.extend(verdict.findings.iter().cloned());
                self.verdicts.push(verdict);
            }
            Event::FindingDismissed { finding, .. } => _ = self.dismissed.insert(finding),
            Event::Approved(approval) => self.approvals.push(approval),
            Event::VerifyStarted => self.sessions_before_resume = self.sessions.len(),
            Event::Judged { reasons } => self.judged(reasons.is_empty()),
            Event::LandingStarted(landing) => self.landing = Some(landing),
            Event::LandingAbandoned => self.landing = None,
            Event::Landed(landing) => (self.phase, self.landing) = (Phase::Landed(landing), None),
            Event::WorktreeFreed => self.has_worktree = false,
            Event::ChangeRemoved => (self.removed, self.has_worktree) = (true, false),
        }
    }

    /// A run that still has something to do keeps its phase, so that `resume` finds it.
    fn judged(&mut self, accepted: bool) {
        let digest = self.snapshot.as_ref().and_then(|snapshot| snapshot.digest.clone()).filter(|_| accepted);
        match (&self.phase, digest) {
            (Phase::Working | Phase::Landed(_) | Phase::Halted(Halt::Waiting(_) | Halt::Interrupted), _) => {}
            (_, Some(digest)) => self.phase = Phase::Halted(Halt::Accepted { digest }),
            (Phase::Halted(Halt::Failed(_) | Halt::Broken(_) | Halt::Cancelled), None) => {}
            (_, None) => self.phase = Phase::Rejected,
        }
    }

    fn session_mut(&mut self, id: &SessionId) -> Option<&mut Session> {
        self.sessions.iter_mut().rfind(|session| session.start.session == *id)
    }

    pub fn name(&self) -> &ChangeName {
        &self.spec.name
    }

    pub fn sessions_of(&self, kind: RoleKind) -> impl DoubleEndedIterator<Item = &Session> {
        self.sessions.iter().filter(move |session| session.start.role_kind == kind)
    }

    pub fn live_session(&self) -> Option<&Session> {
        self.sessions.last().filter(|session| session.ending.is_none())
    }

    pub fn last_finished_turn(&self) -> Option<&Session> {
        self.sessions_of(RoleKind::Writer).rfind(|session| session.ended(How::Finished))
    }

    pub fn attempts(&self) -> u32 {
        self.sessions_of(RoleKind::Writer).next_back().map_or(0, |session| session.start.attempt)
    }

    pub fn messages_read(&self) -> usize {
        self.last_finished_turn().map_or(0, |turn| turn.start.messages)
    }

    /// The user's messages that no finished turn has seen.
    pub fn unread_messages(&self) -> &[String] {
        if self.messages_read() < self.messages_to_deliver { &self.messages[self.messages_read()..] } else { &[] }
    }

    /// The session that opened the latest interactive builder's terminal.
    pub fn terminal(&self) -> Option<&SessionId> {
        self.sessions_of(RoleKind::Writer).next_back()?.start.terminal.as_ref()
    }

    /// All that was asked for: the task and the user's follow-ups.
    pub fn task_hash(&self) -> Hash {
        Hash::of(serde_json::json!([self.spec.task, self.messages]).to_string())
    }

    /// The blocking findings that stand against `digest`.
    pub fn open_findings<'a>(&'a self, digest: &'a Digest) -> impl Iterator<Item = &'a Finding> {
        let resolves = move |verdict: &Verdict, finding: &Finding| {
            verdict.digest == *digest && finding.is_for(&verdict.role) && verdict.resolved.contains(&finding.id)
        };
        self.findings.iter().filter(move |finding| {
            finding.is_blocking()
                && !self.dismissed.contains(&finding.id)
                && (finding.digest == *digest || !self.verdicts.iter().any(|verdict| resolves(verdict, finding)))
        })
    }

    pub fn landed(&self) -> Option<&Landing> {
        match &self.phase {
            Phase::Landed(landing) => Some(landing),
            _ => None,
        }
    }

    pub fn is_half_made(&self) -> bool {
        !self.has_worktree && self.landed().is_none()
    }

    /// Whether only a living supervisor could be in the middle of this.
    pub fn is_active(&self) -> bool {
        !self.removed
            && (self.phase == Phase::Working
                || self.is_half_made()
                || self.live_session().is_some()
                || self.checking.is_some()
                || self.syncing.is_some()
                || self.landing.is_some())
    }
}
