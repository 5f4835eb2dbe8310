//! Everything that can happen, as the journal stores it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;
use crate::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub seq: i64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Timestamp,
    pub stream: StreamId,
    pub change: Option<ChangeName>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    RunStarted(Run),
    /// Something that the user should know, which changes no state.
    Notice {
        text: String,
    },
    /// Recorded before the worktree is made.
    ChangeOpened(Box<ChangeSpec>),
    /// An adopted change has been adopted again, with another task, scope, target or worktree.
    Readopted(Box<ChangeSpec>),
    /// The change's files start from here, with no merge of ours.
    Based {
        base: CommitId,
        /// Commits that its files also hold, and that the target has dropped.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dropped: Vec<CommitId>,
    },
    /// Its target has been renamed, or the user has chosen another.
    Retargeted {
        target: String,
    },
    /// Its directories belong to the repository that this one is a copy of, so it gets its own.
    Relocated {
        root: PathBuf,
        worktree: PathBuf,
        private: PathBuf,
    },
    /// The messages of the user's commits in the worktree, before its HEAD is moved.
    CommitMessagesKept {
        messages: Vec<String>,
    },
    /// At its start, or again from its snapshot.
    WorktreeMade,
    BaseCheckStarted {
        name: String,
    },
    /// A check has run on the target itself.
    BaseChecked(CheckResult),
    /// The target has been tried, and agents may start.
    Preflighted,
    Waived(Waiver),
    /// The check passes on the target by now.
    WaiverEnded {
        check: String,
    },
    /// Recorded before these are put in the worktree. They are no part of the change, whatever git ignores.
    Furnished {
        paths: Vec<String>,
        /// The size and hash of each of the user's own files among them.
        private: Vec<(u64, Hash)>,
    },
    /// Setup turned the worktree's content from one tree into another. What it wrote is no part of the change.
    SetupWrote {
        before: TreeId,
        after: TreeId,
    },
    DocumentWritten {
        role: RoleName,
        document: Hash,
    },
    /// A later reader's critique sends `role` back to its document.
    RevisionAsked {
        role: RoleName,
    },
    PlanAccepted(Plan),
    /// The plan's changes have been opened.
    PlanOpened,
    Asked(Question),
    Answered {
        question: QuestionId,
        answer: String,
        basis: Hash,
    },
    PathsRequested(PathRequest),
    PathsGranted {
        paths: Globs,
    },
    MailDelivered(Mail),
    /// A writer has done its part. `frozen` is the paths that no later one may change, with their content.
    StageDone {
        role: RoleName,
        frozen: BTreeMap<String, String>,
    },
    /// For its target or, as one of a plan's changes, for its run's stack.
    QueueJoined {
        behind: Option<ChangeName>,
    },
    QueueLeft,
    /// It has come to the front of a queue, and is to pass on `onto` or be mended there.
    Enqueued {
        onto: CommitId,
    },
    /// It needs its builder again.
    Dequeued,
    Stacked(Stacked),
    /// The builder's worktree has been set up.
    Prepared,
    /// The workflow takes the change up, or up again.
    Resumed,
    Halted(Halt),
    MessageSent {
        text: String,
    },
    /// The user began a turn in an interactive builder. Their words are here if we saw them typed.
    Steered {
        text: Option<String>,
    },
    Commented(Finding),
    SessionStarted(SessionStart),
    ConversationOpened {
        session: SessionId,
        conversation: String,
    },
    /// The model that answers a session, where its start names none or only an alias.
    ModelNamed {
        role: RoleName,
        model: String,
    },
    /// An interactive turn is not over, and goes on only at the user's word.
    TurnPaused {
        problem: Problem,
    },
    TurnContinued,
    Used(Usage),
    ToolCalled(ToolCall),
    Refused(Refusal),
    BudgetSet(Budget),
    /// A usage limit or an outage holds the change up, and it goes on by itself.
    Parked {
        #[schemars(with = "String", extend("format" = "date-time"))]
        until: Timestamp,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_outage: bool,
    },
    Unparked,
    SessionEnded {
        session: SessionId,
        ending: Ending,
        answer: Option<Hash>,
    },
    SnapshotTaken(Snapshot),
    /// Recorded before `merged` is written over `saved` in the worktree.
    SyncStarted(Sync),
    Synced,
    CheckStarted {
        name: String,
    },
    CheckFinished(CheckResult),
    TrialFinished(TrialResult),
    TestsRepeated(Repetition),
    MutantsTried(MutationResult),
    /// A result for whichever change needs the same `work` done. It belongs to none.
    CheckRemembered {
        work: Hash,
        result: CheckResult,
    },
    /// Credentials were found in this diff. Whoever judges it later may not know the same keys.
    SecretsFound {
        digest: Digest,
        reasons: Vec<Reason>,
    },
    /// The toolchains or the sandbox's settings are not those that some checks failed with, so those run again.
    EnvironmentChanged {
        environment: Hash,
    },
    /// The check was stopped, or could not run, and so proves nothing.
    CheckAbandoned {
        /// Without one, all that were running.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    VerdictGiven(Verdict),
    FindingDismissed {
        finding: FindingId,
        reason: String,
    },
    LessonLearnt(Lesson),
    LessonDeleted {
        finding: FindingId,
    },
    /// The events before this one were taken over from another run.
    Forked(Fork),
    Approved(Approval),
    VerifyStarted,
    /// What the gate said when something turned on it, unless it had said the same before.
    Ruled(RecordedDecision),
    /// What the gate said at the end of `verify`.
    Judged {
        reasons: Vec<Reason>,
    },
    /// Recorded before the branch moves.
    LandingStarted(Landing),
    LandingAbandoned,
    Landed(Landing),
    /// Recorded before the branch moves back, with the landing that does that.
    UndoStarted(Landing),
    UndoEnded,
    /// Git no longer has it on its target, so it is open again.
    Unlanded,
    /// Work that began elsewhere goes on from its snapshot, in a new worktree.
    BuilderAssigned {
        spec: Box<ChangeSpec>,
        /// The head of the branch that it was adopted from.
        head: Option<CommitId>,
    },
    DestinationChosen(Destination),
    PublicationWanted,
    /// Whether the user wants the pull request merged as soon as its CI and its reviews allow.
    MergeAsked {
        is_wanted: bool,
    },
    /// Recorded before the push.
    PushStarted(Publication),
    Pushed(Publication),
    /// A push that was cut short is found on the remote. The files may have changed since.
    PushArrived(Publication),
    /// The forge has been told all that there is to tell, or no longer wants to hear.
    PublicationEnded,
    /// What others pushed to its branch, up to `head`, is merged into its files.
    CommitsTakenIn {
        head: CommitId,
    },
    /// Those commits changed these paths, which the change does not own.
    PathsTakenIn {
        paths: Globs,
    },
    PullRequestSeen(PullRequestStatus),
    FeedbackReceived(Feedback),
    FeedbackAnswered {
        id: String,
    },
    WorktreeFreed,
    ChangeRemoved,
    /// Recorded before `gc` removes these stored outputs. It belongs to no change.
    OutputsDropped {
        outputs: Vec<Hash>,
    },
}

impl Event {
    /// As in JSON.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The outputs that are stored beside the journal for it.
    pub fn blobs(&self) -> Vec<&Hash> {
        match self {
            Self::RunStarted(run) => run.policy.iter().chain(run.context.values()).collect(),
            Self::SessionStarted(start) => start.system.iter().chain(&start.prompt).collect(),
            Self::SessionEnded { answer: blob, .. } | Self::ToolCalled(ToolCall { whole: blob, .. }) => {
                blob.iter().collect()
            }
            Self::DocumentWritten { document, .. } => vec![document],
            Self::BaseChecked(result) | Self::CheckFinished(result) | Self::CheckRemembered { result, .. } => {
                result.blobs()
            }
            Self::TrialFinished(trial) => trial.result.blobs(),
            Self::TestsRepeated(repetition) => vec![&repetition.log],
            _ => Vec::new(),
        }
    }

    /// The session that it is part of.
    pub fn session(&self) -> Option<&SessionId> {
        match self {
            Self::SessionStarted(SessionStart { session, .. })
            | Self::ConversationOpened { session, .. }
            | Self::Used(Usage { session, .. })
            | Self::ToolCalled(ToolCall { session, .. })
            | Self::SessionEnded { session, .. }
            | Self::VerdictGiven(Verdict { session, .. }) => Some(session),
            Self::Refused(refusal) => refusal.session.as_ref(),
            _ => None,
        }
    }

    /// The role that it names as its author.
    pub fn role(&self) -> Option<&RoleName> {
        match self {
            Self::SessionStarted(SessionStart { role, .. })
            | Self::DocumentWritten { role, .. }
            | Self::StageDone { role, .. }
            | Self::Asked(Question { asked_by: role, .. })
            | Self::VerdictGiven(Verdict { role, .. }) => Some(role),
            _ => None,
        }
    }
}

/// How a request is to be carried out, with all that it pinned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub route: String,
    /// Every route and role that it may come to use.
    pub routes: BTreeMap<String, Vec<RoleName>>,
    pub roles: Vec<Role>,
    /// The project's file as it stood at the start, stored by its hash.
    pub policy: Option<Hash>,
    /// The profile that its roles were cast by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// Stands for the user's and the project's files as they were then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Hash>,
    /// Attached files, each stored by its hash.
    pub context: BTreeMap<String, Hash>,
    /// The user's name for the change, should a planner make only one.
    pub name: Option<ChangeName>,
    /// The checks that the user waives, if they fail on the target.
    pub waived: Vec<String>,
    pub jobs: usize,
    pub budget: Budget,
    pub land: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<AfterPublishing>,
    /// The one that its task is from, and that its pull request closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
    pub interactive: bool,
    /// It ends when it has a plan.
    pub plan_only: bool,
    /// Its plan is only the commands that the project should have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proposes_commands: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sibling: Option<Sibling>,
}

impl Run {
    pub fn role(&self, name: &RoleName) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == *name)
    }

    pub fn plans_on(&self, route: &str) -> bool {
        self.routes
            .get(route)
            .into_iter()
            .flatten()
            .filter_map(|name| self.role(name))
            .any(|role| role.yields == Yields::Plan)
    }

    /// Takes on a plan's own roles. Each is played as the plain route's writer or the first reviewer is, with no access added.
    pub fn adopt(&mut self, planned: &[PlannedRole]) {
        for PlannedRole { name, kind, prompt } in planned.iter().cloned() {
            let pattern_kind = if kind == RoleKind::Judge { kind } else { RoleKind::Writer };
            let pattern = self.roles.iter().find(|role| role.kind == pattern_kind).or(self.roles.first()).cloned();
            self.roles.extend(pattern.map(|pattern| Role {
                name,
                about: "Defined by the plan".to_owned(),
                kind,
                yields: Yields::Text,
                prompt_sha256: Hash::of(&prompt),
                prompt,
                tools: if kind == RoleKind::Writer { pattern.tools.clone() } else { Vec::new() },
                web: false,
                mcp: BTreeMap::new(),
                ..pattern
            }));
        }
    }
}

/// A change as one commit in its run's stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stacked {
    pub onto: CommitId,
    pub commit: CommitId,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub commit: CommitId,
    pub tree: TreeId,
    pub base: CommitId,
    pub digest: Option<Digest>,
    pub files: usize,
    /// Which those are; of very many, the first thousand.
    pub paths: Vec<String>,
}

impl Snapshot {
    pub const MOST_PATHS: usize = 1000;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sync {
    pub onto: CommitId,
    pub saved: TreeId,
    pub merged: TreeId,
    pub conflicts: Vec<Conflict>,
    /// Frozen paths that the merge itself changes, with their new content.
    pub frozen: BTreeMap<String, String>,
    /// The branch whose commits are merged, if that is not the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<RemoteBranch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Landing {
    pub branch: String,
    /// Whether the branch is made for it, rather than moved from `onto`.
    pub new_branch: bool,
    pub onto: CommitId,
    pub commit: CommitId,
    pub digest: Digest,
    /// The user's reason for passing over the gate.
    pub overridden: Option<String>,
    /// For a run of several changes, each one's own commit.
    pub parts: Vec<(ChangeName, Stacked)>,
    /// It was published as `commit`, and has been merged on the remote, perhaps as another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_merge: bool,
}

impl Landing {
    /// Where it is, as the end of a sentence.
    pub fn place(&self) -> String {
        let Self { branch, commit, .. } = self;
        if self.is_merge { format!("{branch} by a merge of {commit:.12}") } else { format!("{branch} as {commit:.12}") }
    }
}

/// Why the workflow put a change down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "halt", rename_all = "kebab-case")]
pub enum Halt {
    Accepted {
        digest: Digest,
    },
    Waiting(Problem),
    Failed(Problem),
    /// The machine, a login or the configuration is at fault, not the work.
    Broken(Problem),
    /// Accepted, but the landing or the publication that was asked for could not be made.
    Unlanded(Problem),
    Cancelled,
    Interrupted,
    /// Waits for the changes that it comes after, or for its turn.
    Pending,
    /// Accepted on its own base, and waits for the merge queue.
    Ready,
    /// A lead has given its answer or its plan.
    Done,
}
