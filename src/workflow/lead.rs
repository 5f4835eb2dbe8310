//! What a run's lead does next: read and plan, then schedule the plan's changes and queue them for merging.

use std::collections::{HashMap, HashSet};

use super::retries::read;
use super::{Hold, Step, planning};
use crate::model::*;
use crate::{Problem, text};

/// The step that comes before a run has changes.
pub fn next_for_lead(run: &Run, lead: &Change, policy: &Policy) -> Step {
    if lead.planning.has_opened_plan {
        return Step::Schedule;
    }
    let only_change = lead
        .planning
        .plan
        .as_ref()
        .and_then(|plan| Some((plan, plan.changes.first().filter(|_| plan.changes.len() == 1)?)));
    let answering = only_change
        .and_then(|(plan, change)| planning::steps_of(run, plan, change).ok())
        .filter(|it| !planning::writes(it));
    if run.plan_only && lead.planning.plan.is_some() {
        let questions: Vec<_> = lead.open_questions().cloned().collect();
        return if questions.is_empty() { Step::Halt(Halt::Done) } else { Step::Hold(Hold::Questions(questions)) };
    }
    // A question decides nothing. And a script that was set up only to review would not know what to make of one change.
    let is_a_reviewers_script = |role: &Role| {
        let reviews = |other: &Role| other.kind == RoleKind::Judge && other.agent_name == role.agent_name;
        role.agent.kind == AgentKind::Command && run.roles.iter().any(reviews)
    };
    let has_no_part = |role: &Role| {
        role.yields == Yields::Choices && only_change.is_some() && (answering.is_some() || is_a_reviewers_script(role))
    };
    let own: Vec<_> = lead.spec.steps.iter().filter_map(|name| run.role(name)).filter(|it| !has_no_part(it)).collect();
    let is_for_changes = lead.planning.plan.is_some() && answering.is_none();
    let unread = own.into_iter().chain(answering.into_iter().flatten()).find(|role| !lead.has_read(&role.name));
    match unread {
        Some(role) => read(lead, &role.name, policy),
        None if is_for_changes => Step::OpenPlan,
        None => Step::Halt(Halt::Done),
    }
}

#[derive(Debug, PartialEq)]
pub enum Move {
    /// Set a change to work. If it has no worktree yet, that starts from `base`.
    Start {
        change: ChangeName,
        base: CommitId,
    },
    /// Have an accepted change join the queue for the stack.
    Enqueue {
        change: ChangeName,
    },
    Wait,
    /// Every change is on the stack.
    Complete,
    Halt(Halt),
}

/// `is_busy` says whether someone holds a change just now.
pub fn next_move(
    id: &StreamId,
    run: &Run,
    members: &[&Change],
    tip: &CommitId,
    is_busy: impl Fn(&ChangeName) -> bool,
) -> Move {
    // A plan's only change needs no stack, and once started looks after itself.
    if let [only] = members
        && only.spec.kind == ChangeKind::Only
        && only.phase != Phase::Halted(Halt::Pending)
    {
        return Move::Halt(Halt::Done);
    }
    let stack = stack(members.iter().map(|change| (change.name(), change.stacked())), tip);
    let top = stack.last().map_or(tip, |(_, entry)| &entry.commit).clone();
    let stacked: HashSet<_> = stack.iter().map(|(name, _)| *name).collect();
    let is_free =
        |change: &&&Change| !is_busy(change.name()) && change.spec.after.iter().all(|name| stacked.contains(name));
    let is_halted =
        |change: &Change, test: fn(&Halt) -> bool| matches!(&change.phase, Phase::Halted(halt) if test(halt));
    // One that is ready, and has yet to be let go, keeps its job for its turn in the queue.
    let has_a_job = |change: &Change| matches!(change.phase, Phase::Working | Phase::Halted(Halt::Ready));
    let at_work: Vec<_> = members.iter().filter(|it| has_a_job(it) && is_busy(it.name())).collect();
    // A turn in the queue takes a job too, since it may become a repair at any moment.
    if at_work.len() >= run.jobs {
        return Move::Wait;
    }

    let is_ready = |it: &&&Change| {
        is_halted(it, |halt| matches!(halt, Halt::Ready | Halt::Accepted { .. })) && !stacked.contains(it.name())
    };
    let first_in_line = members.iter().filter(is_ready).filter(is_free).min_by_key(|change| change.place_in_line());
    if let Some(change) = first_in_line {
        return Move::Enqueue { change: change.name().clone() };
    }
    let pending = members.iter().filter(|change| is_halted(change, |halt| *halt == Halt::Pending)).find(is_free);
    match pending {
        Some(change) => {
            // One that neither needs nor can touch the others' files owes nothing to a sibling that is later dropped.
            let stands_alone = change.spec.after.is_empty() && !change.spec.owns.patterns().is_empty();
            Move::Start { change: change.name().clone(), base: if stands_alone { tip.clone() } else { top } }
        }
        None if members.iter().any(|change| is_busy(change.name())) => Move::Wait,
        None if stack.len() == members.len() && !stack.is_empty() => Move::Complete,
        None => Move::Halt(why_stuck(id, members, &stacked)),
    }
}

fn why_stuck(id: &StreamId, members: &[&Change], stacked: &HashSet<&ChangeName>) -> Halt {
    let left = || members.iter().filter(|change| !stacked.contains(change.name()));
    let named =
        |states: &[ChangeState]| text::listed(left().filter(|it| states.contains(&it.state())).map(|it| it.name()));
    let is_gone = |name: &&ChangeName| members.iter().all(|change| change.name() != *name);
    let orphans =
        left().filter_map(|it| Some(format!("{} (after {})", it.name(), it.spec.after.iter().find(is_gone)?)));
    let waiting = named(&[ChangeState::Waiting]);
    let groups = [
        ("see", waiting.clone()),
        ("not accepted:", named(&[ChangeState::Failed, ChangeState::Rejected])),
        ("cancelled:", named(&[ChangeState::Cancelled])),
        ("held up:", named(&[ChangeState::Pending, ChangeState::Queued, ChangeState::Accepted])),
        ("in need of a removed change:", text::listed(orphans)),
    ];
    let groups = groups.iter().filter(|(_, names)| !names.is_empty()).map(|(label, names)| format!("{label} {names}"));
    let cause = groups.collect::<Vec<_>>().join("; ");
    let next = format!(
        "The run lands whole. Mend each change that is in its way, or drop it with `supervisor change rm NAME`.\n\
         Then go on with `supervisor resume {id}`."
    );
    let is_broken = left().any(|change| matches!(change.phase, Phase::Halted(Halt::Broken(_))));
    if left().any(|change| change.state() == ChangeState::Interrupted || change.phase == Phase::Working) {
        Halt::Interrupted
    } else if !waiting.is_empty() {
        Halt::Waiting(Problem::new(cause, "The run goes on when you have answered."))
    } else if members.is_empty() {
        Halt::Cancelled
    } else if is_broken {
        Halt::Broken(Problem::new(cause, next))
    } else {
        Halt::Failed(Problem::new(cause, next))
    }
}

/// The accepted changes that stand one on another from `tip`. An entry on anything else no longer counts.
pub fn stack<'a>(
    entries: impl Iterator<Item = (&'a ChangeName, Option<&'a Stacked>)>,
    tip: &CommitId,
) -> Vec<(&'a ChangeName, &'a Stacked)> {
    let mut by_onto: HashMap<_, _> = entries.filter_map(|(name, entry)| Some((&entry?.onto, (name, entry?)))).collect();
    let mut stack: Vec<(&ChangeName, &Stacked)> = Vec::new();
    while let Some(next) = by_onto.remove(stack.last().map_or(tip, |(_, entry)| &entry.commit)) {
        stack.push(next);
    }
    stack
}

/// The order in which a run's changes land: the stack on `tip`, then the rest, each after those that it depends on.
pub fn landing_order(mut left: Vec<Change>, tip: &CommitId) -> Vec<Change> {
    let stack = stack(left.iter().map(|change| (change.name(), change.stacked())), tip);
    let places: HashMap<_, _> = stack.into_iter().map(|(name, _)| name.clone()).zip(0..).collect();
    left.sort_by_key(|change| (places.get(change.name()).copied().unwrap_or(usize::MAX), change.place_in_line()));
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let can_go =
            |change: &Change| !change.spec.after.iter().any(|name| left.iter().any(|other| other.name() == name));
        ordered.push(left.remove(left.iter().position(can_go).unwrap_or(0)));
    }
    ordered
}
