//! A run as a whole: its questions, its changes as a graph, its merge queue, and what its agents told each other.

use ratatui::style::Stylize;

use crate::model::*;
use crate::tui::pager::Page;
use crate::tui::theme::span;
use crate::view::Tone;
use crate::{text, workflow};

/// Deeper changes are drawn at this depth.
const DEEPEST: usize = 8;

/// As the list shows them, which is as the gate now sees them.
pub type States = std::collections::HashMap<ChangeName, (Tone, String)>;

pub fn plan(stream: &Stream, states: &States, tip: Option<&CommitId>) -> Page {
    let mut page = Page::default();
    let members: Vec<_> = stream.members().collect();
    let mut questions: Vec<_> = stream.changes.iter().flat_map(|change| &change.inbox.questions).collect();
    questions.sort_by_key(|(question, answer)| (answer.is_some(), &question.id));
    questions.dedup_by_key(|(question, _)| &question.id);
    for (question, _) in questions.iter().filter(|(_, answer)| answer.is_none()) {
        add_question(&mut page, question);
    }
    let plan = stream.lead().and_then(|lead| lead.planning.plan.as_ref());
    page.heading("Changes");
    add_graph(&mut page, &members, states);
    if members.is_empty() {
        page.say(Tone::Quiet, "There are none yet.");
    }
    if let Some(tip) =
        tip.filter(|_| members.iter().any(|it| it.spec.kind == ChangeKind::Member && it.landed().is_none()))
    {
        page.heading("Merge queue");
        add_queue(&mut page, &members, states, tip);
    }
    let mail: Vec<_> =
        members.iter().flat_map(|change| change.inbox.mail.iter().map(|mail| (change.name(), mail))).collect();
    for (position, (to, Mail { from, text })) in mail.into_iter().enumerate() {
        if position == 0 {
            page.heading("Messages");
        }
        page.say(Tone::Plain, &format!("{from} → {to}"));
        page.quote(text);
    }
    let decided =
        questions.iter().filter_map(|(question, answer)| Some(format!("{} {}", question.text, answer.as_ref()?)));
    for (title, lines) in [
        ("You decided", decided.collect()),
        ("Approach", Vec::from_iter(plan.map(|plan| plan.summary.clone()).filter(|it| !it.is_empty()))),
        ("Assumptions", plan.map(|plan| plan.assumptions.clone()).unwrap_or_default()),
    ] {
        if !lines.is_empty() {
            page.heading(title);
            for line in &lines {
                page.quote(line);
            }
        }
    }
    page
}

pub(super) fn add_question(page: &mut Page, question: &Question) {
    page.heading(&format!("{} from the {}. Press A to answer", question.id, question.asked_by));
    let bar = || vec![span(Tone::Attention, "┃ ")];
    page.push(bar(), span(Tone::Plain, &question.text));
    for (option, number) in question.options.iter().zip(1..) {
        page.push([bar(), vec![span(Tone::Busy, format!("{number} "))]].concat(), span(Tone::Plain, option));
    }
}

/// Each change hangs under the last one that it comes after, and names the others.
fn add_graph(page: &mut Page, members: &[&Change], states: &States) {
    let parent = |change: &Change| members.iter().rposition(|other| change.spec.after.contains(other.name()));
    let parents: Vec<_> = members.iter().map(|change| parent(change)).collect();
    let children = |of: Option<usize>| (0..members.len()).filter(|&child| parents[child] == of).collect::<Vec<_>>();
    let mut pending: Vec<_> =
        children(None).into_iter().rev().map(|root| (root, String::new(), String::new())).collect();
    while let Some((index, branch, below)) = pending.pop() {
        let change = members[index];
        let (tone, state) = states.get(change.name()).cloned().unwrap_or((Tone::Quiet, "…".to_owned()));
        let others =
            change.spec.after.iter().filter(|name| parents[index].is_none_or(|parent| members[parent].name() != *name));
        let others = Some(text::listed(others))
            .filter(|it| !it.is_empty())
            .map(|it| format!("also after {it} · "))
            .unwrap_or_default();
        let words = vec![
            span(Tone::Plain, change.name()).bold(),
            span(tone, format!(" {state}")),
            span(Tone::Quiet, format!("  {others}{}", text::headline(&change.spec.task, 80))),
        ];
        page.push(vec![span(Tone::Quiet, branch), span(tone, format!("{} ", tone.mark()))], words).is_rigid = true;
        for (position, child) in children(Some(index)).into_iter().rev().enumerate() {
            let (joint, rail) = if position == 0 { ("└─", "  ") } else { ("├─", "│ ") };
            let deeper = if below.chars().count() < 2 * DEEPEST { format!("{below}{rail}") } else { below.clone() };
            pending.push((child, format!("{below}{joint}"), deeper));
        }
    }
}

fn add_queue(page: &mut Page, members: &[&Change], states: &States, tip: &CommitId) {
    let stack = workflow::stack(members.iter().map(|change| (change.name(), change.stacked())), tip);
    for ((name, entry), number) in stack.iter().zip(1..) {
        page.marked(
            states.get(*name).map_or(Tone::Quiet, |(tone, _)| *tone),
            &format!("{number}. {name}, as diff {}", entry.digest.short()),
        );
    }
    let mut in_line: Vec<_> =
        members.iter().filter(|change| stack.iter().all(|(name, _)| *name != change.name())).collect();
    in_line.sort_by_key(|change| {
        let since = change.planning.in_queue_since();
        (since.is_none(), since, change.planning.queued_on.is_none(), change.place_in_line())
    });
    let first_line = page.lines.len();
    for change in in_line {
        match change.state() {
            _ if change.planning.queued_on.is_some() => {
                page.marked(Tone::Busy, &format!("{} is being checked on top of those", change.name()))
            }
            ChangeState::Queued | ChangeState::Accepted => {
                page.marked(Tone::Quiet, &format!("{} waits for its turn", change.name()))
            }
            _ => continue,
        };
    }
    if stack.is_empty() && page.lines.len() == first_line {
        page.say(Tone::Quiet, "No change has reached it yet.");
    }
}
