use std::io::IsTerminal;

use super::{Context, Exit};
use crate::{Result, refuse, tui};

/// Step through a run in the dashboard, from the journal; nothing is run or changed
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a change's name
    run: String,
}

pub fn run(Args { run }: Args, context: &Context) -> Result<Exit> {
    let (stream, _) = context.project.journal()?.trace(&run)?;
    if context.json || !std::io::stdout().is_terminal() {
        refuse!("a replay needs a terminal", "In a script, use `supervisor log {run}` or `supervisor export {run}`.");
    }
    tui::replay(&context.project, &stream).map(|()| Exit::Done)
}
