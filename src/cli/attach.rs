use std::time::Duration;

use super::{Context, Exit, output};
use crate::journal::Tail;
use crate::model::Change;
use crate::process::tmux;
use crate::{Result, refuse};

/// Watch a change's latest session, or with no change, enter the tmux session
#[derive(clap::Args)]
pub struct Args {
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
    let journal = project.journal()?;
    let (_, change) = journal.change(&name)?;
    let is_meant = |id: &&crate::model::SessionId| args.session.as_ref().is_none_or(|named| named == id.as_str());
    let Some(id) = change.sessions.iter().map(|session| &session.start.session).rfind(is_meant) else {
        refuse!("{name} has no such session", "`supervisor log {name}` shows what it has had.");
    };
    let is_live = |change: Change| change.live_session().is_some_and(|live| live.start.session == *id);
    let (mut tail, mut seen, mut has_ended) = (Tail::of(&project.journal_dir, id.as_str()), 0, false);
    while !has_ended {
        // Asked before reading, so that the last read comes after the last write.
        let head = journal.head()?;
        has_ended = project.daemon().pid().is_none()
            || (head != seen && !journal.change(&name).is_ok_and(|(_, it)| is_live(it)));
        seen = head;
        let lines = tail.read()?;
        match console::strip_ansi_codes(&lines) {
            plain if context.json => {
                plain.lines().try_for_each(|line| output::json(&serde_json::json!({"line": line})))?
            }
            _ if console::colors_enabled() => print!("{lines}"),
            plain => print!("{plain}"),
        }
        std::thread::sleep(Duration::from_millis(if has_ended { 0 } else { 150 }));
    }
    if args.stay {
        println!("\nPress Enter to close this window.");
        std::io::stdin().read_line(&mut String::new())?;
    }
    Ok(Exit::Done)
}
