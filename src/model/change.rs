//! The state of one change, folded from its events.

use std::collections::{BTreeMap, BTreeSet};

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
    /// Commits that its files hold beyond the base, and that the target has dropped.
    pub dropped: Vec<CommitId>,
    pub snapshot: Option<Snapshot>,
    /// All the snapshots since the last merge, whose objects the builder's own git may rely on.
    pub recent_snapshots: Vec<CommitId>,
    /// Those of the user's commits that the worktree's HEAD no longer has.
    pub commit_messages: Vec<String>,
    /// What its worktree held when it landed.
    pub landed_snapshot: Option<TreeId>,
    pub fork: Option<Fork>,
    pub is_preflighted: bool,
    /// The checks that failed on the target before it began.
    pub failing_on_base: Vec<CheckResult>,
    pub waivers: Vec<Waiver>,
    /// What the user agreed to for a project that has no checks.
    pub commands: Option<Commands>,
    pub prepared: bool,
    pub furnished: Vec<String>,
    pub private_files: Vec<(u64, Hash)>,
    /// The worktree's content before and after each setup that changed it.
    pub setups: Vec<(TreeId, TreeId)>,
    pub has_worktree: bool,
    pub removed: bool,

    pub messages: Vec<String>,
    /// How many of them there were after the last that came by `send`; those typed to a builder need no delivering.
    pub messages_to_deliver: usize,
    /// The user has begun a turn that no session has taken up yet.
    pub is_steered: bool,
    /// A comment, an answer or mail has come since the builder was last prompted.
    pub has_news: bool,
    pub sessions: Vec<Session>,
    /// A reader or a judge has finished, and a crash or a stop came before its answer had led to anything.
    pub has_unheard_answer: bool,
    /// Attempts made before the user last spoke. Their word renews the allowance.
    pub attempts_before_message: u32,
    /// Sessions held before the change was last taken up. Their setbacks are forgotten.
    pub sessions_before_resume: usize,
    pub parked_until: Option<Timestamp>,

    pub documents: Vec<(RoleName, Hash)>,
    pub plan: Option<Plan>,
    pub has_opened_plan: bool,
    /// Each with its answer, once it has one.
    pub questions: Vec<(Question, Option<String>)>,
    pub path_request: Option<PathRequest>,
    pub granted: Vec<Globs>,
    pub mail: Vec<Mail>,
    pub stages_done: Vec<RoleName>,
    pub frozen: BTreeMap<String, String>,

    /// The top of the stack, while it is this change's turn in the merge queue.
    pub queued_on: Option<CommitId>,
    /// Its latest entry in the stack and the event that made it.
    pub last_stacked: Option<(Stacked, i64)>,

    /// Paths that merges left to resolve.
    pub conflicts: Vec<Conflict>,
    /// Those that were written since a builder last finished a turn.
    pub unseen_conflicts: BTreeSet<String>,

    pub checks: Vec<CheckResult>,
    pub trials: Vec<TrialResult>,
    pub secrets: Vec<(Digest, Reason)>,
    /// The attempt in which the first of them turned up.
    pub first_secret_in: Option<u32>,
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
            dropped: Vec::new(),
            snapshot: None,
            recent_snapshots: Vec::new(),
            commit_messages: Vec::new(),
            landed_snapshot: None,
            fork: None,
            is_preflighted: false,
            failing_on_base: Vec::new(),
            waivers: Vec::new(),
            commands: None,
            prepared: false,
            furnished: Vec::new(),
            private_files: Vec::new(),
            setups: Vec::new(),
            has_worktree: false,
            removed: false,
            messages: Vec::new(),
            messages_to_deliver: 0,
            is_steered: false,
            has_news: false,
            sessions: Vec::new(),
            has_unheard_answer: false,
            attempts_before_message: 0,
            sessions_before_resume: 0,
            parked_until: None,
            documents: Vec::new(),
            plan: None,
            has_opened_plan: false,
            questions: Vec::new(),
            path_request: None,
            granted: Vec::new(),
            mail: Vec::new(),
            stages_done: Vec::new(),
            frozen: BTreeMap::new(),
            queued_on: None,
            last_stacked: None,
            conflicts: Vec::new(),
            unseen_conflicts: BTreeSet::new(),
            checks: Vec::new(),
            trials: Vec::new(),
            secrets: Vec::new(),
            first_secret_in: None,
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
        self.parked_until.take_if(|_| matches!(event, Event::Unparked | Event::Resumed | Event::Halted(_)));
        self.has_unheard_answer &=
            !matches!(event, Event::SessionStarted(_) | Event::VerdictGiven(_) | Event::DocumentWritten { .. });
        match event.clone() {
            Event::RunStarted(_) | Event::Notice { .. } | Event::ChangeOpened(_) | Event::BaseCheckStarted { .. } => {}
            Event::BaseChecked(result) => {
                self.failing_on_base.retain(|earlier| earlier.name != result.name);
                self.failing_on_base.extend((!result.has_passed()).then_some(result));
            }
            Event::LessonLearnt(_) | Event::LessonDeleted { .. } | Event::CheckRemembered { .. } => {}
            Event::Forked(fork) => {
                (self.findings, self.conflicts) = (fork.findings.clone(), fork.conflicts.clone());
                if fork.is_built {
                    // Its files were written with all of that in mind.
                    (self.has_news, self.messages_to_deliver) = (false, 0);
                }
                self.fork = Some(fork);
            }
            Event::Preflighted => self.is_preflighted = true,
            Event::Waived(waiver) => self.waivers.push(waiver),
            Event::WaiverEnded { check } => self.waivers.retain(|waiver| waiver.check != check),
            Event::Furnished { paths, private } => {
                self.furnished.extend(paths);
                self.private_files.extend(private);
            }
            Event::Used(_) | Event::BudgetSet(_) | Event::Unparked => {}
            Event::ToolCalled(_) | Event::Refused(_) | Event::Ruled(_) => {}
            Event::Parked { until } => self.parked_until = Some(until),
            Event::WorktreeMade => {
                self.has_worktree = true;
                // One that is made again has nothing that setup wrote.
                self.prepared = false;
                self.setups.clear();
                self.syncing = None;
            }
            Event::SetupWrote { before, after } => self.setups.push((before, after)),
            Event::Prepared => self.prepared = true,
            Event::Resumed => {
                self.phase = Phase::Working;
                self.sessions_before_resume = self.sessions.len();
                self.forget_checks_that_did_not_start();
            }
            Event::Halted(halt) => (self.phase, self.queued_on) = (Phase::Halted(halt), None),
            Event::Readopted(spec) => (self.spec, self.phase) = (*spec, Phase::Editing),
            Event::Based { base, dropped } => {
                self.base = base;
                self.dropped = dropped;
            }
            Event::Retargeted { target } => self.spec.target = target,
            Event::Relocated { root, worktree, private } => {
                self.spec = ChangeSpec { root, worktree, private, ..self.spec.clone() };
            }
            Event::CommitMessagesKept { messages } => self.commit_messages = messages,
            Event::DocumentWritten { role, document } => self.documents.push((role, document)),
            Event::PlanAccepted(plan) => self.plan = Some(plan),
            Event::PlanOpened => {
                // Its open questions have gone to the changes that wait for them.
                self.questions.retain(|(_, answer)| answer.is_some());
                self.has_opened_plan = true;
            }
            Event::Asked(question) => {
                self.path_request.take_if(|_| question.grants.is_some());
                self.questions.push((question, None));
            }
            Event::Answered { question, answer, basis } => {
                let is_meant = |(it, _): &&mut (Question, _)| (&it.id, &it.basis) == (&question, &basis);
                let Some((question, slot)) = self.questions.iter_mut().find(is_meant) else { return };
                self.granted.extend(question.grants.clone().filter(|_| answer == Question::YES));
                self.commands = question.proposes.clone().filter(|_| answer == Question::YES).or(self.commands.take());
                *slot = Some(answer);
                (self.has_news, self.attempts_before_message) = (true, self.attempts());
            }
            Event::PathsRequested(request) => self.path_request = Some(request),
            Event::PathsGranted { paths } => {
                self.path_request = None;
                self.granted.push(paths);
                self.owe_a_free_turn();
            }
            Event::MailDelivered(mail) => {
                self.mail.push(mail);
                self.owe_a_free_turn();
            }
            Event::StageDone { role, frozen } => {
                self.stages_done.push(role);
                self.frozen.extend(frozen);
                self.attempts_before_message = 0;
            }
            Event::Enqueued { onto } => self.queued_on = Some(onto),
            Event::Dequeued => self.queued_on = None,
            Event::Stacked(entry) => {
                (self.phase, self.queued_on) = (Phase::Halted(Halt::Accepted { digest: entry.digest.clone() }), None);
                self.last_stacked = Some((entry, self.revision));
            }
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
                (self.has_news, self.attempts_before_message) = (true, self.attempts());
            }
            Event::SessionStarted(start) => {
                if start.role_kind == RoleKind::Writer {
                    self.is_steered = false;
                    self.has_news &= start.prompt.is_none();
                }
                self.sessions.push(Session::new(start));
            }
            Event::ConversationOpened { session, conversation } => {
                if let Some(session) = self.session_mut(&session) {
                    session.conversation = Some(conversation);
                }
            }
            Event::SessionEnded { session, ending, answer } => {
                let Some(session) = self.session_mut(&session) else { return };
                (session.ending, session.answer) = (Some(ending), answer);
                let (is_writer, has_finished) =
                    (session.start.role_kind == RoleKind::Writer, session.ended(How::Finished));
                self.has_unheard_answer = has_finished && !is_writer;
                if has_finished && is_writer {
                    self.unseen_conflicts.clear();
                    self.forget_checks_that_did_not_start();
                }
            }
            Event::SnapshotTaken(snapshot) => {
                if self.spec.by_hand && self.landed().is_none() {
                    self.phase = Phase::Editing;
                }
                self.recent_snapshots.push(snapshot.commit.clone());
                self.snapshot = Some(snapshot);
            }
            Event::SyncStarted(sync) => {
                // Losing a race to a sibling is no fault of the builder's. The stack's growth bounds how often it can.
                self.attempts_before_message += u32::from(self.queued_on.is_some() && !sync.conflicts.is_empty());
                self.syncing = Some(sync);
            }
            Event::Synced => {
                let Some(sync) = self.syncing.take() else { return };
                self.base = sync.onto;
                self.dropped.clear();
                self.recent_snapshots.clear();
                self.frozen.extend(sync.frozen);
                self.unseen_conflicts.extend(sync.conflicts.iter().map(|conflict| conflict.path.clone()));
                self.conflicts.extend(sync.conflicts);
            }
            Event::CheckStarted { name } => self.checking = Some(name),
            Event::CheckFinished(result) => {
                self.checking = None;
                self.checks.push(result);
            }
            Event::TrialFinished(result) => {
                self.checking = None;
                self.trials.push(result);
            }
            Event::SecretsFound { digest, reasons } => {
                self.secrets.extend(reasons.into_iter().map(|reason| (digest.clone(), reason)));
                self.first_secret_in = self.first_secret_in.or(Some(self.attempts()));
            }
            Event::CheckAbandoned => self.checking = None,
            Event::VerdictGiven(verdict) => {
                self.findings.extend(verdict.findings.iter().cloned());
                self.verdicts.push(verdict);
            }
            Event::FindingDismissed { finding, .. } => _ = self.dismissed.insert(finding),
            Event::Approved(approval) => self.approvals.push(approval),
            Event::VerifyStarted => {
                self.sessions_before_resume = self.sessions.len();
                self.forget_checks_that_did_not_start();
            }
            Event::Judged { reasons } => self.judged(reasons.is_empty()),
            Event::LandingStarted(landing) => self.landing = Some(landing),
            Event::LandingAbandoned => self.landing = None,
            Event::Landed(landing) => {
                (self.phase, self.landing) = (Phase::Landed(landing), None);
                self.landed_snapshot = self.snapshot.as_ref().map(|snapshot| snapshot.tree.clone());
            }
            Event::WorktreeFreed => self.has_worktree = false,
            Event::ChangeRemoved => (self.removed, self.has_worktree) = (true, false),
        }
    }

    /// A run that still has something to do keeps its phase, so that `resume` finds it.
    fn judged(&mut self, accepted: bool) {
        let digest = self.snapshot.as_ref().and_then(|snapshot| snapshot.digest.clone()).filter(|_| accepted);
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

    /// They are no evidence, and stand only until someone has had the chance to mend their cause.
    fn forget_checks_that_did_not_start(&mut self) {
        self.checks.retain(CheckResult::has_started);
        self.trials.retain(|trial| trial.result.has_started());
    }

    fn owe_a_free_turn(&mut self) {
        self.attempts_before_message += u32::from(!self.has_news && self.attempts() > 0);
        self.has_news = true;
    }

    pub(super) fn session_mut(&mut self, id: &SessionId) -> Option<&mut Session> {
        self.sessions.iter_mut().rfind(|session| session.start.session == *id)
    }

    /// What it stands on, in words.
    pub fn stands_on(&self) -> &str {
        if self.spec.part == Part::Member { "its run's stack" } else { &self.spec.target }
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

    /// The sessions of the writer whose turn it is.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &Session> {
        self.sessions_of(RoleKind::Writer).filter(|session| !self.stages_done.contains(&session.start.role))
    }

    pub fn has_read(&self, role: &RoleName) -> bool {
        self.documents.iter().any(|(author, _)| author == role)
    }

    /// The user's uncommitted work, if that is what it started with.
    pub fn uncommitted(&self) -> Option<&CommitId> {
        self.spec.seed.as_ref().filter(|_| self.fork.is_none())
    }

    pub fn is_waived(&self, check: &Check, policy: &Policy) -> bool {
        self.waivers.iter().any(|it| it.check == check.name && it.definition == policy.definition(check))
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|(_, answer)| answer.is_none()).map(|(question, _)| question)
    }

    /// Its entry in its run's stack, unless it has been reopened since.
    pub fn stacked(&self) -> Option<&Stacked> {
        let (entry, _) = self.last_stacked.as_ref()?;
        matches!(&self.phase, Phase::Halted(Halt::Accepted { digest }) if *digest == entry.digest).then_some(entry)
    }

    /// Those that have been in the stack keep their order, so that their evidence still holds where it can.
    pub fn place_in_line(&self) -> (bool, i64) {
        self.last_stacked.as_ref().map_or((true, self.revision), |(_, at)| (false, *at))
    }

    /// The limit that keeps a writer from `path`, if one does. `writes` is that writer's own.
    pub fn limit_on<'a>(&'a self, path: &str, writes: &'a Globs) -> Option<&'a Globs> {
        let limits = [&self.spec.owns, &self.spec.confines]
            .into_iter()
            .chain(Some(writes).filter(|_| !self.frozen.contains_key(path)));
        limits.filter(|_| !self.granted.iter().any(|paths| paths.covers(path))).find(|limit| !limit.allows(path))
    }

    /// Each path's last conflict.
    pub fn latest_conflicts(&self) -> impl Iterator<Item = &Conflict> {
        self.conflicts.iter().map(|conflict| (&conflict.path, conflict)).collect::<BTreeMap<_, _>>().into_values()
    }

    pub fn unmarked_conflicts(&self) -> impl Iterator<Item = &Conflict> {
        self.latest_conflicts().filter(|conflict| conflict.unmarked.is_some())
    }

    /// Whether `reason` is about a file that its writer must leave alone.
    pub fn is_frozen(&self, reason: &Reason) -> bool {
        reason.path.as_ref().is_some_and(|path| self.frozen.contains_key(path))
    }

    /// The first writer before the last that has yet to do its part.
    pub fn open_stage(&self) -> Option<&RoleName> {
        self.spec.stages.iter().find(|role| !self.stages_done.contains(role))
    }

    pub fn attempts(&self) -> u32 {
        self.turns().next_back().map_or(0, |session| session.start.attempt)
    }

    /// Grows with everything that its writer should hear of.
    pub fn things_to_tell(&self) -> usize {
        let answers = self.questions.iter().filter(|(_, answer)| answer.is_some()).count();
        self.messages.len() + self.mail.len() + self.findings.len() + self.granted.len() + answers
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

    /// All that was asked for: the task, its criteria, and the user's follow-ups and decisions.
    pub fn task_hash(&self) -> Hash {
        Hash::of(serde_json::json!([self.spec.task, self.spec.criteria, self.messages, self.questions]).to_string())
    }

    /// Each role's latest verdict on `digest`.
    pub fn verdicts_on(&self, digest: Option<&Digest>) -> impl Iterator<Item = &Verdict> {
        let all = self.verdicts.iter().filter(|verdict| Some(&verdict.digest) == digest);
        all.map(|verdict| (&verdict.role, verdict)).collect::<BTreeMap<_, _>>().into_values()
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

    /// A run makes its worktree again; a hand-made change is nothing without it.
    pub fn is_half_made(&self) -> bool {
        self.spec.by_hand && self.spec.part != Part::Adopted && !self.has_worktree && self.landed().is_none()
    }

    pub fn is_at_work(&self) -> bool {
        self.phase == Phase::Working || self.live_session().is_some() || self.checking.is_some()
    }

    /// Whether a new supervisor has anything to settle.
    pub fn is_active(&self) -> bool {
        !self.removed && (self.is_at_work() || self.is_half_made() || self.syncing.is_some() || self.landing.is_some())
    }
}
