use super::{Context, Exit, resume, text_or_stdin};
use crate::Result;
use crate::daemon::requests;
use crate::model::StreamId;

/// Send a message to a change's builder, reopen a finished change, or give a builder to one that has none
///
/// The builder gets the message at its next turn, in the same conversation, and a turn that is under way is not
/// interrupted. Checks and reviews that are under way are stopped. The message becomes part of the task, so earlier
/// reviews go stale, and it renews the attempts. It reopens an accepted, published, failed or cancelled run, but not
/// one that has landed.
///
/// A hand-made or adopted change gets a builder, which works on a copy in a new worktree. Your own branch and files are
/// never written to, and your commit messages are kept. Uncommitted work in an adopted worktree is refused.
///
/// With --json: the run, as `run` prints it.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run
    change: String,
    /// What to say, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    text: String,
    /// Wait for the run, as `run` does
    #[arg(long)]
    wait: bool,
}

pub fn run(Args { change, text, wait }: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let name = journal.change(&change)?.1.spec.name;
    let seen = journal.head()?;
    let id: StreamId = context.call(requests::SendMessage { change, text: text_or_stdin(text)? })?;
    if wait {
        return resume::wait_and_report(context, &id, seen);
    }
    let words = || format!("The builder of {name} gets it at its next turn. Follow with `supervisor resume {id}`.");
    context.report(&journal.run(id.as_str())?, words).map(|()| Exit::Done)
}
