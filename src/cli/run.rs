use std::io::IsTerminal;

use super::{Context, Exit, resume, text_or_stdin};
use crate::Result;
use crate::daemon::{self, Request};
use crate::engine::{Order, RunOptions};
use crate::model::{ChangeSummary, StreamId};

/// Have agents do a task: build, check, review and repair, until the gate accepts
#[derive(clap::Args)]
pub struct Args {
    /// What to do, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    task: String,
    /// The change's name [default: the task's first words]
    #[arg(long)]
    name: Option<String>,
    /// The roles to take it through
    #[arg(long, default_value = "build")]
    route: String,
    #[command(flatten)]
    scope: super::change::Scope,
    /// Land it once it is accepted
    #[arg(long)]
    land: bool,
    /// Run the builder's own interface in its tmux window, to step into
    #[arg(long, short)]
    interactive: bool,
    /// Print the run and return at once
    #[arg(long)]
    detach: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let order =
        Order::by_hand(project, args.name.as_deref(), text_or_stdin(args.task)?, args.scope.own, args.scope.target)?;
    let order =
        order.into_run(project, RunOptions { route: args.route, land: args.land, interactive: args.interactive })?;
    let wants_tmux = args.interactive && project.env.find_program("tmux").is_some();
    let session = wants_tmux.then(|| super::launch::tmux_session(project, None)).transpose()?;
    if session.is_some() {
        daemon::call::<u32>(project, Request::Launch { tmux: session.clone(), stay: false })?;
    }
    let (id, change): (StreamId, ChangeSummary) = daemon::call(project, Request::Open(Box::new(order)))?;
    if args.detach {
        eprintln!("Started {} as run {id}. Follow it with `supervisor resume {id}`.", change.name);
        return context.report(&project.journal()?.run(id.as_str())?, || id.to_string()).map(|()| Exit::Done);
    }
    eprintln!("Run {id}: {}. It goes on after Ctrl-C; `supervisor cancel {id}` stops it.", change.name);
    if args.interactive {
        eprintln!("Step into its builder with `supervisor attach {}`.", change.name);
        session
            .filter(|_| !context.json && std::io::stdin().is_terminal())
            .map_or(Ok(()), |session| session.enter())?;
    }
    resume::wait_and_report(context, &id, 0)
}
