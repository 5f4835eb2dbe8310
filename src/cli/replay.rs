use std::io::IsTerminal;

use super::{Context, Exit};
use crate::{Result, refuse, tui};

/// Step through a run in the dashboard, from the journal; nothing is run or changed
///
/// `.` and `,` go one step forward and back, and `<` and `>` to the start and the end. Space goes on by itself, two
/// steps a second, until it is pressed again. The keys that move work as usual, and those that act do nothing.
///
/// The Terminal page has each session's calls and answer. The Diff page has the snapshot against its base while git
/// still has it, and otherwise the names of its files. There is no JSON form.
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
