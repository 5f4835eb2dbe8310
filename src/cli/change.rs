use serde_json::json;

use super::{Context, Exit, output, text_or_stdin};
use crate::daemon::{self, Request};
use crate::engine::{Order, Origin};
use crate::model::{ChangeSummary, StreamId, Sync};
use crate::{Result, text};

/// Make, sync or remove a worktree to edit by hand or with any tool
#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a change, and print the path of its worktree
    New {
        name: String,
        /// What it is for, which the reviewer holds it to; `-` reads it from stdin
        #[arg(long, value_name = "TEXT")]
        task: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Merge the target into the worktree, with markers where they conflict
    Sync {
        /// [default: the change whose worktree this is]
        change: Option<String>,
    },
    /// Remove a change and its worktree; its content stays under refs/supervisor/
    Rm {
        change: String,
        /// Even if that loses what no snapshot holds, such as ignored files
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Scope {
    /// Allow edits only to these paths; can be repeated
    #[arg(long, value_name = "GLOB")]
    own: Vec<String>,
    /// The branch to land on [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
    /// Start from a copy of your uncommitted work, which becomes part of the change
    #[arg(long)]
    with_uncommitted: bool,
}

impl From<Scope> for Origin {
    fn from(Scope { own, target, with_uncommitted }: Scope) -> Self {
        Self { owns: own, target, with_uncommitted }
    }
}

pub fn run(command: Command, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let named = |change: &str| Ok::<_, crate::Problem>(project.journal()?.change(change)?.1.spec);
    match command {
        Command::New { name, task, scope } => {
            let task = text_or_stdin(task.unwrap_or_default())?;
            let order = Order::by_hand(project, Some(&name), task, scope.into())?.with_base_notices(project)?;
            order.notices.iter().for_each(|notice| output::note(notice));
            let (_, change): (StreamId, ChangeSummary) = daemon::call(project, Request::Open(Box::new(order)))?;
            eprintln!("Edit the files in this worktree, then run `supervisor verify {name}`.");
            context.report(&change, || change.worktree.display().to_string())?;
        }
        Command::Sync { change } => {
            let spec = named(&context.change(change)?)?;
            let sync: Sync = daemon::call(project, Request::Sync { change: spec.name.to_string() })?;
            let conflicts: Vec<_> = sync.conflicts.iter().map(|conflict| &conflict.path).collect();
            context.report(&json!({"base": sync.onto, "conflicts": conflicts}), || {
                let mut lines = vec![format!("{} now starts from {} at {:.12}.", spec.name, spec.target, sync.onto)];
                lines.extend(
                    conflicts.iter().map(|path| output::marked(crate::view::Tone::Attention, &text::inline(path))),
                );
                if !conflicts.is_empty() {
                    let (dir, name) = (spec.worktree.display(), &spec.name);
                    lines.push(format!("Resolve those conflicts in {dir}, then run `supervisor verify {name}`."));
                }
                lines.join("\n")
            })?;
        }
        Command::Rm { change, force } => {
            let name = named(&change)?.name;
            let is_kept: bool = daemon::call(project, Request::Remove { change, force })?;
            let kept = is_kept.then(|| format!("refs/supervisor/{name}"));
            context.report(&json!({"removed": name, "kept": kept}), || match &kept {
                Some(reference) => format!("Removed {name}. Its work is kept as {reference}."),
                None => format!("Removed {name}."),
            })?;
        }
    }
    Ok(Exit::Done)
}
