use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::daemon::requests;
use crate::model::{Change, ChangeKind, ChangeState, StreamId};

/// Stop a run, a `verify` or the following of a pull request, and keep the work
///
/// `resume` or `send` takes a cancelled run up again. For a published change, `cancel` withdraws a `publish --merge`,
/// and ends the following of its pull request.
///
/// With --json: the run, as `run` prints it. For a hand-made change it has only `id`.
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a change's name
    run: String,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let (_, named) = journal.resolve(&args.run)?;
    let id: StreamId = context.call(requests::Cancel { run: args.run })?;
    let stream = journal.stream(&id)?;
    let outcome = |change: &Change| match change.state() {
        ChangeState::Cancelled if named.len() == 1 && change.spec.kind == ChangeKind::Member => format!(
            "{}\nRun {id} lands whole, so it needs {1} reopened with `supervisor send {1} \"...\"`, or dropped with `supervisor change rm {1}`.",
            cancelled(change),
            change.name()
        ),
        ChangeState::Cancelled => cancelled(change),
        state if change.publishing.open_pull_request().is_some() => {
            format!(
                "{0}: {state}, and not followed until `supervisor resume {0}`; its pull request stays open",
                change.name()
            )
        }
        state => format!("{}: {state}, with nothing running", change.name()),
    };
    let value = stream.run_summary().map_or(json!({"id": id}), |run| json!(run));
    // The lead sums up, so it comes last, unless it has handed over to its only change.
    let lead = stream.lead().filter(|lead| lead.state() != ChangeState::Done || !lead.planning.has_opened_plan);
    let changes = stream.members().chain(lead).filter(|change| named.contains(change.name()));
    context.report(&value, || changes.map(outcome).collect::<Vec<_>>().join("\n")).map(|()| Exit::Done)
}

pub fn cancelled(change: &Change) -> String {
    let name = change.name();
    let next = match change.spec.kind {
        ChangeKind::Member => return format!("{name}: cancelled"),
        ChangeKind::Lead if !change.planning.has_opened_plan => return format!("{name}: cancelled"),
        ChangeKind::Lead => "`supervisor send CHANGE \"...\"`".to_owned(),
        _ => format!("`supervisor send {name} \"...\"`"),
    };
    format!("{name}: cancelled\nThe work is kept: `supervisor diff {name}` shows it, and {next} reopens it.")
}
