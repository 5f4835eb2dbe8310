use std::io::IsTerminal;

use super::{Context, Exit};
use crate::{Result, refuse, tui};

/// Open the dashboard
///
/// `?` lists its keys, and quitting it stops nothing. It honours NO_COLOR, and has no JSON form.
#[derive(clap::Args)]
pub struct Args {
    /// Also list all that finished earlier
    #[arg(long)]
    all: bool,
    /// Act with the logins that `launch` was given
    #[arg(long, hide = true)]
    launched: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    if context.json || !std::io::stdout().is_terminal() {
        refuse!(
            "the dashboard needs a terminal",
            "In a script, use `supervisor status --json` or `log --follow --json`."
        );
    }
    tui::watch(&context.project, args.launched, args.all).map(|()| Exit::Done)
}
