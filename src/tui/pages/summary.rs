//! Where a change stands, what the user can do about it, and what was asked.

use super::Live;
use crate::gate::GateDecision;
use crate::model::{
    Change, ChangeKind, ChangeState, Code, Cost, Piece, PublicationSummary, ReviewState, UnheldLine, Work,
};
use crate::text;
use crate::tui::pager::Page;
use crate::tui::row::{Row, mark_of};
use crate::tui::row_lines::tone_of_ci;
use crate::tui::theme::span;
use crate::view::{self, Tone};

/// Of the output of each step that is under way.
const LIVE_LINES: usize = 5;

/// `account` is what the builder said of its last turn.
pub fn summary(row: &Row, change: &Change, account: Option<&str>, live: &Live) -> Page {
    let mut page = Page::default();
    for question in change.open_questions() {
        super::plan::add_question(&mut page, question);
    }
    if let Some(landing) = change.landed() {
        for (tone, line) in view::narrate(&crate::model::Event::Landed(landing.clone())) {
            page.marked(tone, &line);
        }
    }
    for step in &live.steps {
        let Some(Work::Session { session: id, .. }) = &step.work else { continue };
        let session = change.sessions.iter().find(|session| session.start.session == *id);
        let label = session.map_or(step.label.clone(), |session| session.start.to_string());
        live.add_session(&mut page, &label, step, LIVE_LINES);
    }
    live.add_commands(&mut page, Some(LIVE_LINES));
    if row.needs_repair() {
        let words = format!("It conflicts with {}. Press r to have a builder repair that.", change.stands_on());
        page.marked(Tone::Attention, &words);
    } else if row.can_be_renewed() {
        let verb = if row.is_for_publishing { "publish" } else { "land" };
        page.marked(
            Tone::Attention,
            &format!("Its evidence is stale. Press v to renew it, or l to renew it and {verb}."),
        );
    }
    if let Some(until) = row.summary.parked_until {
        page.marked(
            Tone::Attention,
            &format!("It is {}. Press r to try now.", view::parked(until, row.summary.parked_by_outage)),
        );
    }
    if row.summary.state == ChangeState::Interrupted {
        page.marked(Tone::Attention, "The run was interrupted. Press r to continue it.");
    }
    let broken = row.decision.as_ref().and_then(|decision| decision.as_ref().err());
    if let Some(problem) = broken.or(change
        .problem()
        .filter(|_| row.summary.questions.is_empty())
        .filter(|_| !row.decision().is_some_and(|it| it.accepted && change.state() == ChangeState::Failed)))
    {
        let (cause, details) = problem.cause.split_once('\n').unwrap_or((&problem.cause, ""));
        page.marked(row.state().1, cause);
        page.quote(details);
        page.say(Tone::Quiet, &problem.next);
    }
    if !row.queue.is_empty() {
        queue(&mut page, row);
    }
    if let Some(publication) = &row.summary.publication {
        pull_request(&mut page, publication);
    }
    if let Some(decision) = row.decision().filter(|it| !it.has(Code::EmptyDiff)) {
        let digest = row.digest().map(|digest| format!(" diff {}", digest.short())).unwrap_or_default();
        let verb = match decision.accepted {
            true => "accepts",
            false if row.summary.state.is_working() => "does not yet accept",
            false => "does not accept",
        };
        page.heading(&format!("The gate {verb}{digest} for {}", change.spec.target));
        gate(&mut page, row, decision);
    }
    if !change.spec.task.is_empty() {
        page.heading("Task");
        if let Some(heading) = page.lines.last_mut() {
            heading.text.push_span(span(Tone::Quiet, format!("  {}", row.who())));
        }
        page.quote(&text::as_typed(&change.spec.task));
    }
    for message in &change.inbox.messages {
        page.heading("You added");
        page.quote(&text::as_typed(message));
    }
    if let Some(account) = account {
        page.heading(if change.spec.kind == ChangeKind::Lead { "The answer" } else { "The builder says" });
        page.quote(account);
    }
    if row.summary.cost != Cost::default() {
        cost(&mut page, row, change);
    }
    if change.workspace.has_worktree {
        page.heading("Worktree");
        page.say(Tone::Quiet, &change.spec.worktree.to_string_lossy());
    }
    page
}

fn queue(page: &mut Page, row: &Row) {
    page.heading(&format!("The merge queue of {}", row.summary.target));
    for (name, place) in row.queue.iter().zip(1..) {
        let tone = if *name == row.summary.name { Tone::Busy } else { Tone::Plain };
        page.push(vec![span(Tone::Quiet, format!("{place}. "))], span(tone, name));
    }
}

fn pull_request(page: &mut Page, publication: &PublicationSummary) {
    page.heading(&format!("Published on {}", publication.branch));
    if let Some(status) = &publication.pull_request {
        let tone = match status.ci {
            _ if !status.is_open() => Tone::Quiet,
            _ if status.review == ReviewState::ChangesRequested => Tone::Attention,
            ci => ci.map_or(Tone::Quiet, tone_of_ci),
        };
        page.marked(tone, &format!("Pull request {status}"));
        page.push(vec!["  ".into()], span(Tone::Quiet, &status.pull_request.url));
    }
    if publication.withheld_comments > 0 {
        let comments = text::counted(publication.withheld_comments, "comment");
        page.marked(Tone::Attention, &format!("No builder hears {comments} from outside. Press 5 to read on."));
    }
}

fn cost(page: &mut Page, row: &Row, change: &Change) {
    page.heading(view::cost::of_run(&row.summary.cost, row.budget.as_ref()).trim_end_matches('.'));
    for session in &change.sessions {
        let id = &session.start.session;
        let role = &session.start.role;
        let configured = &session.start.model;
        for line in session.cost_lines() {
            let reported = line.model.as_ref().map(|model| format!(" on {model}")).unwrap_or_default();
            let configured = configured.as_ref().filter(|_| *configured != line.model);
            let configured = configured.map(|model| format!(" (configured: {model})")).unwrap_or_default();
            page.say(Tone::Quiet, &format!("{id} {role}{reported}{configured}: {}", view::cost::in_words(&line.cost)));
        }
    }
}

fn gate(page: &mut Page, row: &Row, decision: &GateDecision) {
    for piece in decision.evidence.pieces() {
        let (tone, words) = view::piece(piece);
        if let Piece::Check(item) = piece
            && row.step_of_check(item).is_some()
        {
            page.marked(Tone::Busy, &format!("check {} is running", item.name));
        } else if let Piece::Review(item) = piece
            && row.step_of_review(item).is_some()
        {
            page.marked(Tone::Busy, &format!("review by {} is under way", item.name));
        } else if let Piece::Check(item) | Piece::Review(item) = piece {
            let (_, mark) = mark_of(&item.standing);
            page.push(vec![span(tone, format!("{mark} "))], span(Tone::Plain, words));
        } else {
            page.marked(tone, &words);
        }
        if let Piece::Mutants(score) = piece {
            for UnheldLine { path, line, fault } in &score.unheld {
                let words = span(Tone::Quiet, format!("{path}:{line}: no test noticed when {fault}"));
                page.push(vec!["  ".into()], words).subject.path = Some(path.clone());
            }
        }
    }
    let is_told = |code| matches!(code, Code::NoEvidence | Code::StaleEvidence | Code::CheckFailed);
    for reason in decision.reasons.iter().filter(|reason| reason.approvable || !is_told(reason.code)) {
        page.marked(if reason.approvable { Tone::Attention } else { Tone::Bad }, &reason.message);
    }
}
