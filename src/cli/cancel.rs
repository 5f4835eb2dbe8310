use serde_json::json;

use super::{Context, Exit};
use crate::Result;
use crate::daemon::{self, Request};
use crate::model::{Change, ChangeState, StreamId};

/// Stop a run or a verification, and keep its work
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or its change's name
    run: String,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    journal.resolve(&args.run)?;
    let id: StreamId = daemon::call(&context.project, Request::Cancel { run: args.run })?;
    let stream = journal.stream(&id)?;
    let outcome = |change: &Change| match change.state() {
        ChangeState::Cancelled => cancelled(change),
        state => format!("{}: {state}, with nothing running", change.name()),
    };
    let value = stream.run_summary().map_or(json!({"id": id}), |run| json!(run));
    context.report(&value, || stream.changes.iter().map(outcome).collect::<Vec<_>>().join("\n")).map(|()| Exit::Done)
}

pub fn cancelled(change: &Change) -> String {
    let name = change.name();
    format!(
        "{name}: cancelled\nThe work is kept: `supervisor diff {name}` shows it, and `supervisor send {name} \"...\"` reopens it."
    )
}
