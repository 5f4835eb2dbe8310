use serde_json::json;

use super::{Context, Exit, output, text_or_stdin};
use crate::daemon::requests;
use crate::engine::{AdoptOptions, Adopted, Removal};
use crate::model::{ChangeSpec, ChangeSummary, StreamId, Sync};
use crate::request::{ChangeRequest, Origin};
use crate::view::Tone;
use crate::{Result, text};

/// Make, adopt, find, sync or remove a change to edit by hand or with any tool
#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a change, and print the path of its worktree
    New {
        /// A short name, like `fix-login`
        name: String,
        /// What it is for, which the reviewer holds it to; `-` reads it from stdin
        #[arg(long, value_name = "TEXT")]
        task: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Put an existing branch or worktree under the gate, and print its name as a change; it is only ever read
    Adopt {
        /// A local branch, or the path of a worktree
        branch: String,
        /// [default: made from the branch's]
        #[arg(long)]
        name: Option<String>,
        /// What it is for, which the reviewer holds it to; `-` reads it from stdin
        #[arg(long, value_name = "TEXT")]
        task: Option<String>,
        /// Allow edits only to these paths; can be repeated
        #[arg(long, value_name = "GLOB")]
        own: Vec<String>,
        /// The branch to land on [default: the one that is checked out here, or else in the main checkout]
        #[arg(long, value_name = "BRANCH")]
        target: Option<String>,
    },
    /// Print the path of a change's worktree, as in `cd "$(supervisor change path fix)"`
    Path {
        /// [default: the change whose worktree this is]
        change: Option<String>,
    },
    /// Merge the target into the worktree, with markers where they conflict
    Sync {
        /// [default: the change whose worktree this is]
        change: Option<String>,
        /// Land on this branch from now on, as when the target has been deleted
        #[arg(long, value_name = "BRANCH")]
        target: Option<String>,
    },
    /// Remove a change and our worktree for it; its content stays under refs/supervisor/
    Rm {
        /// Its name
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
            let mut order =
                ChangeRequest::by_hand(project, Some(&name), task, scope.into())?.with_base_notices(project)?;
            let remember_notices = order.drop_repeated_notices(project);
            for notice in &order.notices {
                output::note(notice);
            }
            remember_notices();
            let (_, change): (StreamId, ChangeSummary) = context.call(requests::Open { order: Box::new(order) })?;
            output::aside(format_args!("Edit the files in this worktree, then run `supervisor verify {name}`."));
            context.report(&change, || change.worktree.display().to_string())?;
        }
        Command::Adopt { branch, name, task, own, target } => {
            let options = AdoptOptions { name, task: task.map(text_or_stdin).transpose()?, owns: own, target };
            let request = requests::Adopt { adoption: project.adoptable(&branch)?, options };
            let adopted: Adopted = context.call(request)?;
            let Adopted { name, adoption, target } = &adopted;
            let words =
                format!("Adopted {adoption}, to land on {target}. `supervisor verify {name}` judges its commits.");
            output::aside(text::inline(&words));
            context.report(&adopted, || name.to_string())?;
        }
        Command::Path { change } => {
            let (_, change) = project.journal()?.change(&context.change(change)?)?;
            let worktree = project.worktree_of(&change)?;
            context
                .report(&json!({"change": change.name(), "worktree": worktree}), || worktree.display().to_string())?;
        }
        Command::Sync { change, target } => {
            let change = context.change(change)?;
            let sync: Sync = context.call(requests::Sync { change: change.clone(), target })?;
            let spec = named(&change)?;
            let conflicts: Vec<_> = sync.conflicts.iter().map(|conflict| &conflict.path).collect();
            context.report(&json!({"base": sync.onto, "conflicts": conflicts}), || {
                let mut lines = vec![format!("{} now starts from {} at {:.12}.", spec.name, spec.target, sync.onto)];
                for conflict in &sync.conflicts {
                    let remark = if conflict.unmarked.is_some() {
                        ", with no markers: edit it, or approve it as it is"
                    } else {
                        ""
                    };
                    lines.push(output::marked(Tone::Attention, &format!("{}{remark}", text::inline(&conflict.path))));
                }
                if !conflicts.is_empty() {
                    let dir = spec.worktree.display();
                    let name = &spec.name;
                    lines.push(format!("Resolve those conflicts in {dir}, then run `supervisor verify {name}`."));
                }
                lines.join("\n")
            })?;
        }
        Command::Rm { change, force } => {
            let ChangeSpec { name, kind, .. } = named(&change)?;
            let adoption = kind.adoption();
            let removal: Removal = context.call(requests::Remove { change, force })?;
            for notice in &removal.notices {
                output::note(notice);
            }
            let kept = removal.has_snapshot.then(|| format!("refs/supervisor/{name}"));
            context.report(&json!({"removed": name, "kept": kept}), || match &kept {
                _ if let Some(it) = &adoption => text::inline(&format!("Forgot {name}, and did nothing to {it}.")),
                Some(reference) => format!("Removed {name}. Its work is kept as {reference}."),
                None => format!("Removed {name}."),
            })?;
        }
    }
    Ok(Exit::Done)
}
