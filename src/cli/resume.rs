use std::io::{IsTerminal, Write};

use super::{Context, Exit, output, progress};
use crate::daemon::requests;
use crate::model::*;
use crate::view::{self, Tone};
use crate::{Problem, Result, text};

/// Continue a run, and wait for it as `run` does
///
/// It uses the logins of your shell, and tries a parked run at once. If the target has moved, a plan's changes are
/// stacked on it again. For a published change, it starts following the pull request again. --budget also works while
/// the run is at work.
///
/// After a run has failed because of its model, or by rejections or refusals, that role gets the agent and the model
/// that your configuration names by now, under the run's profile.
///
/// With --json: the run, as `run` prints it.
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a change's name
    run: String,
    /// A new total for the run to spend, what it has spent included
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    journal.resolve(&args.run)?;
    let seen = journal.head()?;
    if let Some(usd) = args.budget {
        context.call(requests::Budget { run: args.run.clone(), usd })?;
    }
    let id: StreamId = context.call(requests::Resume { run: args.run.clone() })?;
    if journal.run(id.as_str())?.is_none() {
        // All that a change with no builder can go on with is following its pull request.
        let (_, change) = journal.change(&args.run)?;
        return context.report(&change.publishing.summary(), || outcome(context, &id, &change)).map(|()| Exit::Done);
    }
    wait_and_report(context, &id, seen)
}

pub fn wait_and_report(context: &Context, id: &StreamId, seen: i64) -> Result<Exit> {
    let project = &context.project;
    // If the supervisor dies meanwhile, the journal still says how far the run got.
    let was_answered = match progress::follow_run(project, id, seen) {
        Err(problem) if problem.is_lack_of_space() => return Err(problem),
        answer => answer.is_ok(),
    };
    let run = project.journal()?.run(id.as_str())?;
    let mut run = run.ok_or_else(|| Problem::unforeseen(format_args!("run {id} is not in the journal")))?;
    if !was_answered || project.daemon().pid().is_none() {
        run.lose_supervisor();
    }
    let stream = project.journal()?.stream(id)?;
    // The lead sums up, so it comes last; one that has handed over to its only change has nothing to add.
    let lead = stream.lead().filter(|lead| lead.state() != ChangeState::Done || !lead.planning.has_opened_plan);
    let changes: Vec<_> =
        stream.changes.iter().filter(|change| change.spec.kind != ChangeKind::Lead).chain(lead).collect();
    let words = changes.iter().map(|change| outcome(context, id, change)).collect::<Vec<_>>().join("\n");
    let words = words + &output::follow_ups(&view::follow_ups(&stream, &project.blobs()));
    let cost = view::cost::of_run(&run.cost, run.budget.as_ref().filter(|_| run.comparison.is_none()));
    let others =
        run.comparison.as_ref().map(|id| format!("\n`supervisor compare --show {id}` has the other runs too."));
    let words = format!("{words}\n{cost}{}", others.unwrap_or_default());
    if std::io::stderr().is_terminal() {
        let _ = std::io::stderr().write_all(b"\x07");
    }
    if context.json {
        output::aside(console::strip_ansi_codes(&words));
    }
    context.report(&run, || words)?;

    let is_our_trouble = |change: &&Change| {
        !change.removed && matches!(change.phase, Phase::Halted(Halt::Broken(_) | Halt::Unlanded(_)))
    };
    Ok(match run.state {
        _ if changes.iter().any(is_our_trouble) => Exit::Error,
        RunState::Waiting => Exit::Waiting,
        state => Exit::done_if(matches!(state, RunState::Accepted | RunState::Published | RunState::Landed)),
    })
}

fn outcome(context: &Context, run: &StreamId, change: &Change) -> String {
    let name = change.name();
    let heading =
        |tone: Tone, word: &str, rest: &str| format!("{name}: {}{rest}", output::style(tone).bold().apply_to(word));
    let with_problem = |tone, word, Problem { cause, next, .. }: &Problem| {
        let (cause, details) = cause.split_once('\n').unwrap_or((cause, ""));
        let parts =
            [heading(tone, word, &format!(": {}", text::inline(cause))), output::quoted(details), text::inert(next)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    };
    let ending = match &change.phase {
        _ if change.removed => heading(Tone::Quiet, "removed", ""),
        Phase::Halted(Halt::Accepted { digest }) if change.spec.kind == ChangeKind::Member => {
            heading(Tone::Good, &change.state().to_string(), &format!(", diff {}", digest.short()))
        }
        _ if change.is_published() => {
            super::publish::published(change, context.project.page_to_propose(change).as_deref())
        }
        Phase::Halted(Halt::Pending | Halt::Ready) => {
            let after = Some(text::listed(&change.spec.after)).filter(|names| !names.is_empty());
            let after = after.map(|names| format!(", after {names}")).unwrap_or_default();
            heading(Tone::Quiet, &change.state().to_string(), &after)
        }
        Phase::Working | Phase::Halted(Halt::Interrupted) if change.spec.kind == ChangeKind::Member => {
            heading(Tone::of_state(ChangeState::Interrupted), "interrupted", "")
        }
        Phase::Halted(Halt::Done) => {
            let answer = change
                .planning
                .documents
                .last()
                .and_then(|(_, hash)| context.project.blobs().get(hash).ok())
                .unwrap_or_default();
            format!(
                "{}\n{}",
                output::quoted(&answer),
                heading(Tone::Good, "done", &format!("\n`supervisor result {name}` prints that again."))
            )
        }
        Phase::Halted(Halt::Accepted { digest }) => {
            let digest = digest.short();
            let attempts = Some(change.attempts() as usize).filter(|count| *count > 0);
            let attempts =
                attempts.map(|count| format!(", after {}", text::counted(count, "attempt"))).unwrap_or_default();
            let deliver = view::how_to_deliver(name, &digest, context.project.is_for_publishing(&change.spec.target));
            let next = format!("Read it with `supervisor diff {name}`. {deliver}");
            heading(Tone::Good, "accepted", &format!(", diff {digest}{attempts}\n{next}"))
        }
        Phase::Landed(landing) => super::land::landed(name, landing),
        Phase::Halted(Halt::Waiting(problem)) => with_problem(Tone::Attention, "waiting for you", problem),
        Phase::Halted(Halt::Failed(problem) | Halt::Broken(problem)) => with_problem(Tone::Bad, "failed", problem),
        Phase::Halted(Halt::Unlanded(problem)) if context.project.is_for_publishing(&change.spec.target) => {
            with_problem(Tone::Attention, "accepted, but not published", problem)
        }
        Phase::Halted(Halt::Unlanded(problem)) => with_problem(Tone::Attention, "accepted, but not landed", problem),
        Phase::Halted(Halt::Cancelled) => super::cancel::cancelled(change),
        Phase::Rejected | Phase::Editing => {
            heading(Tone::Bad, "refused", &format!("\nSee why with `supervisor gate-check {name}`."))
        }
        Phase::Working | Phase::Halted(Halt::Interrupted) => {
            let state = ChangeState::Interrupted;
            heading(view::Tone::of_state(state), "interrupted", &format!("\nContinue with `supervisor resume {run}`."))
        }
    };
    match view::account(change, &context.project.blobs()).filter(|_| change.spec.kind != ChangeKind::Member) {
        Some(account) => format!("The builder says:\n{}\n{ending}", output::quoted(&account)),
        None => ending,
    }
}
