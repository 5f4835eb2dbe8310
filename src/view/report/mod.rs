//! A run's record for people who were not there, compiled from the journal alone.

pub(super) mod audit;
mod page;
mod places;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cost::{self, By};
use crate::agents::answers::{self, Choices, Owner};
use crate::journal::Blobs;
use crate::model::*;
use crate::{Problem, Result, text};
use places::Places;

#[derive(Serialize, Deserialize)]
pub struct Report {
    id: StreamId,
    /// That of the run, or of a hand-made change.
    state: String,
    /// Absent for a hand-made change.
    route: Option<String>,
    target: String,
    fork: Option<Fork>,
    task: String,
    attached: Vec<String>,
    approach: Option<String>,
    /// What a run that changes nothing came to.
    answer: Option<String>,
    assumptions: Vec<String>,
    decisions: Vec<Decision>,
    /// The choices that an authority review found, and left to the agents.
    left_to_agents: Vec<String>,
    /// Of all its changes together.
    landing: Option<Landing>,
    /// What stopped the run as a whole.
    problem: Option<String>,
    changes: Vec<Work>,
    follow_ups: Vec<String>,
    cost_usd: Option<f64>,
    cost: Cost,
    budget: Option<BudgetUse>,
    roles: Vec<Assignment>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Decision {
    id: QuestionId,
    question: String,
    /// Absent while it is open.
    answer: Option<String>,
}

/// One change.
#[derive(Serialize, Deserialize)]
struct Work {
    name: ChangeName,
    state: ChangeState,
    task: String,
    criteria: Vec<Criterion>,
    messages: Vec<String>,
    /// From the agents of other changes.
    mail: Vec<Mail>,
    granted: Vec<String>,
    attempts: u32,
    account: Option<String>,
    problem: Option<String>,
    diff_sha256: Option<Digest>,
    files: usize,
    paths: Vec<String>,
    conflicts: Vec<Conflict>,
    commit: Option<CommitId>,
    /// The latest, which may be for an earlier diff.
    #[serde(rename = "ruling")]
    recorded: Option<RecordedDecision>,
    /// The reviews of the diff that was ruled on.
    reviewers: Vec<Reviewer>,
    /// The blocking ones, and any that was dismissed.
    findings: Vec<Outcome>,
    waived: Vec<String>,
    approved: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Reviewer {
    role: RoleName,
    agent: String,
    models: BTreeSet<String>,
    is_writers_model: bool,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    #[serde(flatten)]
    finding: Finding,
    is_open: bool,
    /// The user's reason.
    dismissed: Option<String>,
    /// The builder disputed it, and its reviewer took it back.
    is_withdrawn: bool,
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    role: String,
    models: BTreeSet<String>,
    cost: Cost,
}

impl Report {
    /// `records` are all those of the stream. `home` is only something to leave out.
    pub fn compile(stream: &Stream, records: &[Record], blobs: &Blobs, home: &Path) -> Result<Self> {
        let id = stream.id.clone();
        let head = stream.changes.first().ok_or_else(|| Problem::unforeseen(format_args!("{id} has no change")))?;
        let lead = stream.lead();
        let run = stream.run_summary();
        let plan = lead.and_then(|lead| lead.planning.plan.as_ref());
        let is_done = |change: &Change| change.state() == ChangeState::Done;
        let changes: Vec<_> =
            stream.changes.iter().filter(|it| it.spec.kind != ChangeKind::Lead && !is_done(it)).collect();

        let own = changes.iter().flat_map(|change| &change.spec.assumptions);
        let questions = stream.changes.iter().flat_map(|change| &change.inbox.questions);
        let decision = |(it, answer): &(Question, Option<String>)| Decision {
            id: it.id.clone(),
            question: it.text.clone(),
            answer: answer.clone(),
        };
        let sessions = stream.changes.iter().flat_map(|change| change.sessions.iter().map(move |it| (change, it)));
        let bills: Vec<_> = sessions.filter_map(|(change, it)| stream.bill(change, &it.start.session)).collect();
        let assignment = |it: cost::Group| Assignment {
            role: it.name.unwrap_or_default(),
            models: it.reported_models,
            cost: it.cost,
        };
        let total = cost::total(&bills);
        let answerer = stream.changes.iter().find(|change| is_done(change) && change.planning.plan.is_none());
        let report = Self {
            id,
            state: run.as_ref().map_or(head.state().to_string(), |run| run.state.to_string()),
            route: stream.run.as_ref().map(|run| run.route.clone()),
            target: head.spec.target.clone(),
            fork: head.fork.clone(),
            task: plan.filter(|_| head.spec.task.is_empty()).map_or(&head.spec.task, |plan| &plan.task).clone(),
            attached: stream.run.iter().flat_map(|run| run.context.keys().cloned()).collect(),
            approach: plan.map(|plan| plan.summary.clone()).filter(|summary| !summary.is_empty()),
            answer: answerer.and_then(|change| blobs.get(&change.planning.documents.last()?.1).ok()),
            assumptions: distinct(plan.into_iter().flat_map(|plan| &plan.assumptions).chain(own).cloned()),
            decisions: distinct(questions.map(decision)),
            left_to_agents: distinct(left_to_agents(stream, blobs).into_iter()),
            landing: stream.changes.iter().find_map(Change::landed).cloned(),
            problem: lead.and_then(cause),
            changes: changes.iter().map(|change| Work::of(change, stream, records, blobs)).collect(),
            follow_ups: super::follow_ups(stream, blobs),
            cost_usd: total.cost_usd,
            cost: total.cost,
            budget: run.and_then(|run| run.budget),
            roles: cost::groups(&bills, By::Role).into_iter().map(assignment).collect(),
        };
        let mut value = serde_json::to_value(report)?;
        Places::of(stream, home).hide_in(&mut value);
        Ok(serde_json::from_value(value)?)
    }
}

impl Work {
    fn of(change: &Change, stream: &Stream, records: &[Record], blobs: &Blobs) -> Self {
        let events = || records.iter().filter(|it| it.change.as_ref() == Some(change.name())).map(|it| &it.event);
        let latest = change.workspace.snapshot.as_ref().and_then(|snapshot| snapshot.digest.as_ref());
        let digest = change.landed().map(|landing| &landing.digest).or(latest);
        // A worktree may be edited after it has landed.
        let snapshot = events().rev().find_map(|event| match event {
            Event::SnapshotTaken(snapshot) if snapshot.digest.as_ref() == digest => Some(snapshot),
            _ => None,
        });
        let recorded = stream.decisions.get(change.name());
        let reviewer = |verdict: &Verdict| {
            let session = change.sessions.iter().find(|session| session.start.session == verdict.session)?;
            let SessionStart { role, agent, is_writers_model, .. } = session.start.clone();
            let models = session.spending.lines.iter().filter_map(|line| line.model.clone()).collect();
            Some(Reviewer { role, agent, models, is_writers_model })
        };
        let verdicts = change
            .evidence
            .verdicts
            .iter()
            .filter(|it| recorded.is_some_and(|r| r.digest.as_ref() == Some(&it.digest)));
        let outcome = |finding: &Finding| {
            let dismissed = events().find_map(|event| match event {
                Event::FindingDismissed { finding: id, reason } if *id == finding.id => Some(reason.clone()),
                _ => None,
            });
            let is_open =
                dismissed.is_none() && digest.is_none_or(|it| change.open_findings(it).any(|it| it == finding));
            (finding.is_blocking() || dismissed.is_some()).then(|| Outcome {
                finding: finding.clone(),
                is_open,
                dismissed,
                is_withdrawn: change.evidence.verdicts.iter().flat_map(Verdict::withdrawn).any(|id| *id == finding.id),
            })
        };
        let approvals = change.evidence.approvals.iter().filter(|approval| Some(&approval.digest) == digest);
        Self {
            name: change.name().clone(),
            state: change.state(),
            task: change.spec.task.clone(),
            conflicts: change.latest_conflicts().cloned().collect(),
            criteria: change.spec.criteria.clone(),
            messages: change.inbox.messages.clone(),
            mail: change.inbox.mail.clone(),
            granted: change.inbox.granted.iter().flat_map(Globs::patterns).cloned().collect(),
            attempts: change.attempts(),
            account: super::account(change, blobs),
            problem: cause(change),
            diff_sha256: digest.cloned(),
            files: snapshot.map_or(0, |snapshot| snapshot.files),
            paths: snapshot.map(|snapshot| snapshot.paths.clone()).unwrap_or_default(),
            commit: change.landed().map(|landing| landing.commit.clone()),
            recorded: recorded.cloned(),
            reviewers: verdicts.filter_map(reviewer).collect(),
            findings: change.evidence.findings.iter().filter_map(outcome).collect(),
            waived: distinct(change.evidence.waivers.iter().map(|waiver| waiver.check.clone())),
            approved: distinct(approvals.flat_map(|it| &it.covers).map(|(code, path)| format!("{path} ({code})"))),
        }
    }
}

fn left_to_agents(stream: &Stream, blobs: &Blobs) -> Vec<String> {
    let lists_choices =
        |role: &RoleName| stream.run.iter().any(|run| run.role(role).is_some_and(|it| it.yields == Yields::Choices));
    let documents = stream.changes.iter().flat_map(|change| &change.planning.documents);
    let lists = documents.filter(|(role, _)| lists_choices(role)).filter_map(|(_, hash)| blobs.get(hash).ok());
    let choices = lists.filter_map(|list| answers::parse::<Choices>(&list).ok()).flat_map(|list| list.choices);
    choices.filter(|choice| choice.owner == Owner::Agents).map(|choice| choice.choice).collect()
}

fn cause(change: &Change) -> Option<String> {
    change.problem().map(|problem| text::headline(&problem.cause, 500))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}
