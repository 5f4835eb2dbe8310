use std::io::IsTerminal;

use super::Exit;
use crate::{Result, worker};

/// Run checks for a supervisor at the other end of stdin and stdout; an executor's command ends in this
///
/// It is started by the command of an `[executors.NAME]` table, and must be the same build as the supervisor. It ends
/// its job when its stdin closes or the heartbeat stops.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<Exit> {
    if std::io::stdin().is_terminal() {
        let problem = worker::not_a_supervisor();
        return Err(crate::Problem { next: problem.next + " Give it no terminal, as `ssh -t` would.", ..problem });
    }
    worker::serve().map(|()| Exit::Done)
}
