use std::io::IsTerminal;

use serde_json::json;

use super::{Context, Exit, output};
use crate::daemon::{self, requests};
use crate::model::{RunState, RunSummary};
use crate::project::Project;
use crate::terminal::tmux;
use crate::{Problem, Result, os};

/// Start the supervisor, with a tmux session that has the dashboard and a window for each agent
///
/// The session is on your own tmux server. Its windows are only views, so closing them loses nothing. Other commands
/// start the supervisor by themselves when they need it.
///
/// With --json: `pid` and `tmux_session`.
#[derive(clap::Args)]
pub struct Args {
    /// The tmux session's name [default: the repository's]
    #[arg(long, value_name = "NAME", conflicts_with = "no_tmux")]
    session: Option<String>,
    /// Continue the runs that were interrupted
    #[arg(long)]
    resume: bool,
    /// Stay in this terminal instead of entering the session
    #[arg(long)]
    detach: bool,
    /// Start only the supervisor
    #[arg(long)]
    no_tmux: bool,
}

/// The repository's session, whose first window is the dashboard.
pub fn tmux_session(project: &Project, name: Option<&str>) -> Result<tmux::Session> {
    let program = os::own_program()?;
    let root = project.root.to_string_lossy();
    let dashboard = [&program, "watch", "--launched", "--root", &root];
    tmux::Session::ensure(&project.env, &project.id(), name, &project.name(), &project.root, &dashboard)
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    if let Some(branch) = project.repo()?.current_branch()? {
        project.config(&branch)?;
    }
    let session = (!args.no_tmux).then(|| tmux_session(project, args.session.as_deref())).transpose()?;
    let pid: u32 = daemon::call(project, requests::Launch { tmux: session.clone(), stay: true })?;

    let journal = project.journal()?;
    let met_full_disk = |run: &RunSummary| {
        let changes = journal.changes_of(&run.id).unwrap_or_default();
        changes.iter().any(|change| change.problem.as_ref().is_some_and(Problem::is_lack_of_space))
    };
    let is_interrupted = |run: &RunSummary| match run.state {
        RunState::Interrupted => true,
        RunState::Failed | RunState::Accepted => met_full_disk(run),
        _ => false,
    };
    for run in journal.runs()?.into_iter().filter(is_interrupted) {
        if args.resume {
            daemon::call(project, requests::Resume { run: run.id.to_string() })?;
        } else {
            let id = &run.id;
            let changes = crate::text::listed(&run.changes);
            output::note(&format!("run {id} ({changes}) was interrupted; continue it with `supervisor resume {id}`"));
        }
    }
    let name = session.as_ref().map(|session| &session.name);
    context.report(&json!({"pid": pid, "tmux_session": name}), || match name {
        Some(name) => {
            format!("The supervisor is running, with the tmux session `{name}`. Enter it with `supervisor attach`.")
        }
        None => "The supervisor is running. Give it a task with `supervisor run TASK`.".to_owned(),
    })?;
    let may_enter = !args.detach && !context.json && std::io::stdin().is_terminal();
    session.filter(|_| may_enter).map_or(Ok(()), |session| session.enter()).map(|()| Exit::Done)
}
