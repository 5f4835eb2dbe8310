//! Ordering a run that starts from a point in another's history, with its roles played differently.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::comparison::Lineup;
use super::roles::assign_agent;
use super::run::{ChangeRequest, Origin};
use super::variant::Variant;
use crate::config::{Config, DEFAULT_WRITER, RoleSettings};
use crate::journal::Journal;
use crate::model::*;
use crate::project::Project;
use crate::{Problem, Result, refuse, text};

pub struct ForkOptions {
    pub role: Option<String>,
    pub lineup: Lineup,
    pub attempt: Option<u32>,
    pub name: Option<String>,
    pub budget: Option<Usd>,
    pub land: bool,
}

/// What a fork takes over from its original. No verdict or approval is among it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inheritance {
    pub spec: ChangeSpec,
    fork: Fork,
    events: Vec<Event>,
}

impl ChangeRequest {
    pub fn fork(project: &Project, original: &str, options: ForkOptions) -> Result<Vec<Self>> {
        let journal = project.journal()?;
        let (id, named) = journal.change(original)?;
        let stream = journal.stream(&id)?;
        let Some(run) = stream.run.clone() else {
            refuse!("{original} was made by hand, so it has no run to fork", "Name a run from `supervisor status`.");
        };
        let role =
            chosen_role(&run, &named, options.role.as_deref().or(first_reassigned(&run, &options.lineup)))?.clone();
        let role = &role;
        let is_leads = |lead: &&Change| lead.spec.steps.contains(&role.name) && !named.spec.steps.contains(&role.name);
        let change = stream.lead().filter(is_leads).unwrap_or(&named);
        let is_unlanded = |name: &&ChangeName| stream.change(name).is_none_or(|it| it.landed().is_none());
        if let Some(other) = change.spec.after.iter().find(is_unlanded) {
            refuse!(
                "{original} builds on {other}, which has not landed",
                "Fork the whole run: `supervisor fork {id}`."
            );
        }
        let mut history = journal.records_after(0, Some(&id))?;
        history.retain(|record| record.change.as_ref() == Some(change.name()));
        let (attempt, end) = fork_point(change, &history, role, options.attempt)?;
        let history = &history[..end];
        let mut past = Stream::new(id.clone());
        for record in history {
            past.apply(record);
        }
        let then = past.changes.pop().ok_or_else(|| Problem::unforeseen("the change was never opened"))?;

        let origin = Origin { target: Some(project.repo()?.current_name(&change.spec.target)?), ..Origin::default() };
        let mut order = Self::by_hand(project, options.name.as_deref(), change.spec.task.clone(), origin)?;
        let snapshot = then.workspace.snapshot.as_ref().filter(|snapshot| snapshot.base == then.base);
        order.seed = snapshot.map(|it| project.repo()?.unredacted(it)).transpose()?.or(then
            .spec
            .seed
            .clone()
            .filter(|_| then.base == then.spec.base));
        order.base = then.base.clone();
        let is_lead = change.spec.kind == ChangeKind::Lead;
        let is_built = role.kind == RoleKind::Judge && !is_lead;
        if let Some(Landing { onto, commit, branch, .. }) = change.landed().filter(|it| is_built && !it.new_branch) {
            refuse!(
                "{original} has landed on {branch}, so it has no diff left to review",
                "Get a second opinion with `supervisor audit {onto:.12}..{commit:.12}`."
            );
        }
        let digest = snapshot.and_then(|snapshot| snapshot.digest.as_ref());
        // A reviewer is to form its own opinion. What the user and other reviewers objected to still stands.
        let is_its_own = |finding: &Finding| is_built && finding.role.as_ref() == Some(&role.name);
        let findings = digest.into_iter().flat_map(|digest| then.open_findings(digest)).filter(|it| !is_its_own(it));
        let fork = Fork {
            from_run: id,
            from_change: change.name().clone(),
            attempt,
            role: role.name.clone(),
            is_built,
            findings: findings.cloned().collect(),
            conflicts: then.workspace.conflicts.clone(),
        };
        let mut spec = ChangeSpec {
            target: order.target.clone(),
            kind: if is_lead { ChangeKind::Lead } else { ChangeKind::Agent },
            after: Vec::new(),
            ..then.spec.clone()
        };
        let request = stream.lead().map(|lead| &lead.spec.task).filter(|it| !it.is_empty() && **it != spec.task);
        spec.assumptions.extend(request.map(|request| format!("This is one part of a larger request: {request}")));
        let mut events = what_still_holds(history, &stream, change, digest);
        // Its files hold these too, and they are no more its work than the original's.
        let dropped = then.workspace.dropped.clone();
        events.extend((!dropped.is_empty()).then(|| Event::Based { base: then.base.clone(), dropped }));
        order.inheritance = Some(Inheritance { spec, fork, events });

        let budget = Budget::of(options.budget, &project.config(&order.target)?.policy.limits);
        let name = order.name.clone();
        let land = options.land;
        let run = Run { name, budget, land, publish: None, interactive: false, plan_only: false, sibling: None, ..run };
        order.into_siblings(project, &options.lineup, |mut order, variant| {
            let roles = reassign(project, &order.target, &run, &role.name, variant)?;
            order.run = Some(Run { roles, profile: variant.profile.clone().or(run.profile.clone()), ..run.clone() });
            Ok(order)
        })
    }
}

/// The role that comes first of those that `lineup` names, unless it also has a player for the usual one.
fn first_reassigned<'a>(run: &Run, lineup: &'a Lineup) -> Option<&'a str> {
    let assignments = lineup.variants.iter().flat_map(|variant| &variant.assignments);
    let named: Option<Vec<_>> = assignments.map(|assignment| assignment.role.as_ref()).collect();
    named?.into_iter().min_by_key(|name| run.role(name).map(|role| role.kind)).map(RoleName::as_str)
}

/// By default, the change's last writer.
fn chosen_role<'a>(run: &'a Run, change: &Change, named: Option<&str>) -> Result<&'a Role> {
    let mut steps = change.spec.steps.iter().filter_map(|name| run.role(name));
    let usual = steps.clone().rfind(|role| role.kind == RoleKind::Writer).or(run.role(&RoleName::new(DEFAULT_WRITER)));
    let role = named.map_or(usual.or(steps.next_back()), |name| run.role(&RoleName::new(name)));
    role.ok_or_else(|| no_such_role(run, named.unwrap_or_default()))
}

fn no_such_role(run: &Run, name: &str) -> Problem {
    let roles = run.roles.iter().map(|role| role.name.as_str()).collect::<Vec<_>>().join(", ");
    Problem::new(format!("the run has no role `{name}`"), format!("Its roles are {roles}."))
}

/// The attempt, and how much of `history` came before `role` had its part in it.
fn fork_point(change: &Change, history: &[Record], role: &Role, attempt: Option<u32>) -> Result<(u32, usize)> {
    let start_of = |role: &RoleName, attempt: u32| {
        let is_it =
            |it: &Record| matches!(&it.event, Event::SessionStarted(it) if it.role == *role && it.attempt == attempt);
        history.iter().position(is_it)
    };
    let name = change.name();
    if change.spec.kind == ChangeKind::Lead || role.kind == RoleKind::Reader {
        if attempt.is_some_and(|attempt| attempt != 1) {
            refuse!("only a change's writers and reviewers have attempts", "Name one change, or leave out --attempt.");
        }
        let is_writing = |it: &Record| matches!(&it.event, Event::PlanOpened | Event::Prepared);
        let end = start_of(&role.name, 1).or(history.iter().position(is_writing));
        return Ok((1, end.unwrap_or(history.len())));
    }
    let mut turns = change.sessions_of(RoleKind::Writer).map(|turn| &turn.start);
    let is_judge = role.kind == RoleKind::Judge;
    let Some(last) = turns.rfind(|turn| is_judge || turn.role == role.name) else {
        let writer = if is_judge { "builder" } else { role.name.as_str() };
        refuse!(
            "{name} has had no attempt by a {writer}",
            "Name another role or change, or start anew with `supervisor run`."
        );
    };
    let made = last.attempt;
    let attempt = attempt.unwrap_or(if is_judge { last.attempt } else { 1 });
    match start_of(&last.role, attempt) {
        // A reviewer gets what the attempt left, and a writer what it found.
        Some(_) if is_judge => Ok((attempt, start_of(&last.role, attempt + 1).unwrap_or(history.len()))),
        Some(end) => Ok((attempt, end)),
        None => refuse!("{name} has no attempt {attempt}", "Give --attempt a number from 1 to {made}."),
    }
}

/// What was said, decided and settled in `history`, and what the checks made of `digest`.
fn what_still_holds(history: &[Record], stream: &Stream, original: &Change, digest: Option<&Digest>) -> Vec<Event> {
    let answers = stream.changes.iter().flat_map(|change| &change.inbox.questions);
    let answers: HashMap<_, _> =
        answers.filter_map(|(question, answer)| Some((&question.id, answer.as_ref()?))).collect();
    let mut events = Vec::new();
    for Record { event, .. } in history {
        match event {
            Event::Asked(Question { id, basis, .. }) => {
                let answered = |answer: &&String| Event::Answered {
                    question: id.clone(),
                    answer: answer.to_string(),
                    basis: basis.clone(),
                };
                events.extend([event.clone()].into_iter().chain(answers.get(id).map(answered)));
            }
            Event::Steered { text: Some(text) } => events.push(Event::MessageSent { text: text.clone() }),
            Event::CheckFinished(result) if Some(&result.digest) != digest => {}
            // It may have ended after the point from which the fork starts.
            Event::Waived(waiver) if !original.evidence.waivers.contains(waiver) => {}
            Event::CheckFinished(_)
            | Event::EnvironmentChanged { .. }
            | Event::MessageSent { .. }
            | Event::MailDelivered(_)
            | Event::DocumentWritten { .. }
            | Event::RevisionAsked { .. }
            | Event::PlanAccepted(_)
            | Event::PathsGranted { .. }
            | Event::StageDone { .. }
            | Event::Waived(_) => events.push(event.clone()),
            // Answers and the ends of waivers are seen to above, and findings and conflicts are in the fork's own event.
            Event::Answered { .. }
            | Event::WaiverEnded { .. }
            | Event::Commented(_)
            | Event::FindingDismissed { .. } => {}
            // A fork makes its own of these.
            Event::VerdictGiven(_)
            | Event::Approved(_)
            | Event::TrialFinished(_)
            | Event::TestsRepeated(_)
            | Event::SecretsFound { .. } => {}
            Event::MutantsTried(_) => {}
            // The original's own course.
            Event::RunStarted(_)
            | Event::Notice { .. }
            | Event::ChangeOpened(_)
            | Event::Readopted(_)
            | Event::Based { .. }
            | Event::Retargeted { .. }
            | Event::Relocated { .. }
            | Event::CommitMessagesKept { .. }
            | Event::WorktreeMade
            | Event::BaseCheckStarted { .. }
            | Event::BaseChecked(_)
            | Event::Preflighted
            | Event::Furnished { .. }
            | Event::SetupWrote { .. }
            | Event::PlanOpened
            | Event::PathsRequested(_)
            | Event::QueueJoined { .. }
            | Event::QueueLeft
            | Event::Enqueued { .. }
            | Event::Dequeued
            | Event::Stacked(_)
            | Event::Prepared
            | Event::Resumed
            | Event::Halted(_)
            | Event::Steered { text: None }
            | Event::SessionStarted(_)
            | Event::ConversationOpened { .. }
            | Event::ModelNamed { .. }
            | Event::TurnPaused { .. }
            | Event::TurnContinued
            | Event::Used(_)
            | Event::ToolCalled(_)
            | Event::Refused(_)
            | Event::BudgetSet(_)
            | Event::Parked { .. }
            | Event::Unparked
            | Event::SessionEnded { .. }
            | Event::SnapshotTaken(_)
            | Event::SyncStarted(_)
            | Event::Synced
            | Event::CheckStarted { .. }
            | Event::CheckRemembered { .. }
            | Event::OutputsDropped { .. }
            | Event::CheckAbandoned { .. }
            | Event::LessonLearnt(_)
            | Event::LessonDeleted { .. }
            | Event::Forked(_)
            | Event::VerifyStarted
            | Event::Ruled(_)
            | Event::Judged { .. }
            | Event::LandingStarted(_)
            | Event::LandingAbandoned
            | Event::Landed(_)
            | Event::UndoStarted(_)
            | Event::UndoEnded
            | Event::Unlanded
            | Event::BuilderAssigned { .. }
            | Event::DestinationChosen(_)
            | Event::PublicationWanted
            | Event::MergeAsked { .. }
            | Event::PushStarted(_)
            | Event::Pushed(_)
            | Event::PushArrived(_)
            | Event::PublicationEnded
            | Event::CommitsTakenIn { .. }
            | Event::PathsTakenIn { .. }
            | Event::PullRequestSeen(_)
            | Event::FeedbackReceived(_)
            | Event::FeedbackAnswered { .. }
            | Event::WorktreeFreed
            | Event::ChangeRemoved => {}
        }
    }
    events
}

/// The roles of `run` with their prompts and rights as they were, and the players that `variant` names.
fn reassign(project: &Project, target: &str, run: &Run, usual: &RoleName, variant: &Variant) -> Result<Vec<Role>> {
    let mut named = variant.assignments.iter().flat_map(|assignment| &assignment.role);
    named.find(|name| run.role(name).is_none()).map_or(Ok(()), |name| Err(no_such_role(run, name.as_str())))?;
    let plain = project.config(target)?;
    let mut config = project.config_with_profile(target, variant.profile.as_deref())?;
    let assignment =
        |config: &Config, name| config.roles.get(name).map(|it| (it.agents(), it.model.clone(), it.effort.clone()));
    let mut changed = Vec::new();
    for Role { name, agent_name, effort, .. } in &run.roles {
        if assignment(&plain, name) == assignment(&config, name) {
            let agent = Some(agent_name.clone());
            let effort = effort.clone();
            config.roles.insert(name.clone(), RoleSettings { agent, effort, ..RoleSettings::default() });
        } else {
            changed.push(name.clone());
        }
    }
    changed.extend(variant.apply(&mut config, std::slice::from_ref(usual))?);
    let played = |role: &Role| {
        let Role { agent_name, agent, effort, fallback, .. } = assign_agent(&role.name, &config, &project.env)?.0;
        Ok(Role { agent_name, agent, effort, fallback, ..role.clone() })
    };
    run.roles.iter().map(|role| if changed.contains(&role.name) { played(role) } else { Ok(role.clone()) }).collect()
}

impl Inheritance {
    /// The fork's first events. Findings and questions get new ids, since each id belongs to one run.
    pub fn into_events(self, journal: &Journal) -> Result<Vec<Event>> {
        let Self { mut fork, mut events, .. } = self;
        for finding in &mut fork.findings {
            finding.id = FindingId::new(journal.next_id("F")?);
        }
        let mut latest = None;
        for event in &mut events {
            match event {
                Event::Asked(question) => question.id = latest.insert(QuestionId::new(journal.next_id("Q")?)).clone(),
                // It follows its question directly.
                Event::Answered { question, .. } => {
                    if let Some(id) = &latest {
                        question.clone_from(id);
                    }
                }
                _ => {}
            }
        }
        Ok(events.into_iter().chain([Event::Forked(fork)]).collect())
    }

    pub fn free_name(&self, is_free: impl Fn(&ChangeName) -> bool) -> ChangeName {
        ChangeName::new(text::first_free(&format!("{:.56}-fork", self.spec.name), |it| is_free(&ChangeName::new(it))))
    }
}
