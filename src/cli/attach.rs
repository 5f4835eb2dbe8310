use std::io::IsTerminal;
use std::time::Duration;

use super::{Context, Exit, output};
use crate::journal::Tail;
use crate::model::{Change, SessionId};
use crate::os::FileWatcher;
use crate::terminal::tmux;
use crate::terminal::viewer::{self, Parting};
use crate::{Result, daemon, refuse};

/// Watch a change's agent, or step into an interactive one (Ctrl-] leaves); with no change, enter tmux
///
/// It shows the change's latest session, unless --session names another. Leaving an interactive builder leaves it
/// running.
///
/// With --json: an object with `line` for each line of the session.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run
    change: Option<String>,
    /// An earlier session, like s1
    #[arg(long, value_name = "ID", requires = "change")]
    session: Option<String>,
    /// Wait for Enter at the end, so that a tmux window stays open
    #[arg(long, hide = true)]
    stay: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let Some(name) = args.change else {
        let Some(session) = tmux::Session::find(&project.env, &project.id()) else {
            refuse!(
                "this repository has no tmux session",
                "Make one with `supervisor launch`, or watch one change here with `supervisor attach CHANGE`."
            );
        };
        return session.enter().map(|()| Exit::Done);
    };
    let (_, change) = project.journal()?.change(&name)?;
    let may_step_in =
        args.session.is_none() && !context.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    match may_step_in.then(|| daemon::attach(project, change.name())).transpose()?.flatten() {
        Some(console) => {
            if viewer::view(console, true)? == Parting::Detached {
                output::line(format_args!(
                    "Detached. The builder goes on; come back with `supervisor attach {name}`."
                ))?;
                return Ok(Exit::Done);
            }
            output::line(format_args!("The builder has ended. `supervisor send {name} \"...\"` brings it back."))?;
        }
        None => follow(context, &change, args.session.as_deref())?,
    }
    if args.stay {
        output::line("\nPress Enter to close this window.")?;
        std::io::stdin().read_line(&mut String::new())?;
    }
    Ok(Exit::Done)
}

/// Prints a session's transcript to its end.
fn follow(context: &Context, change: &Change, session: Option<&str>) -> Result<()> {
    let project = &context.project;
    let name = change.name();
    let is_meant = |id: &&SessionId| session.is_none_or(|named| named == id.as_str());
    // Of reviewers that began together, one that is still at work goes first.
    let sessions = change.sessions.iter().chain(change.live_sessions());
    let Some(id) = sessions.map(|session| &session.start.session).rfind(is_meant) else {
        refuse!("{name} has no such session", "`supervisor log {name}` shows what it has had.");
    };
    let is_live = || {
        let latest = project.journal().and_then(|journal| journal.change(name.as_str()));
        project.daemon().pid().is_some()
            && latest.is_ok_and(|(_, it)| it.live_sessions().any(|live| live.start.session == *id))
    };
    let mut tail = Tail::of(&project.journal_dir, id.as_str());
    let notifier = FileWatcher::new();
    let mut was_quiet = true;
    loop {
        // The file is closed after the session's end is recorded, and when the daemon dies, and either wakes us.
        let is_watched = notifier.watch(tail.path()).is_some();
        // Asked before reading, so that the last read comes after the last write.
        let has_ended = was_quiet && !is_live();
        let lines = if context.json { tail.read()? } else { output::fitted(&tail.read()?) };
        match console::strip_ansi_codes(&lines) {
            plain if context.json => {
                plain.lines().try_for_each(|line| output::json(&serde_json::json!({"line": line})))?
            }
            _ if console::colors_enabled() => output::print(&lines)?,
            plain => output::print(plain)?,
        }
        if has_ended {
            return Ok(());
        }
        if was_quiet && lines.is_empty() {
            notifier.changes(Duration::from_millis(if is_watched { 10_000 } else { 500 }));
        }
        std::thread::sleep(Duration::from_millis(40));
        was_quiet = lines.is_empty();
    }
}
