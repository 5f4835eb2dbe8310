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
    ///
    /// The worktree is on no branch, and `install` and `setup` do not run in it. Edit it with any tool; commits are
    /// optional. Without --task, the reviewers hold the diff to what it evidently sets out to do. `send` gives the
    /// change a builder.
    ///
    /// You can rebase or merge the target there with your own git. Until that is finished, the gate's reason is
    /// `conflict`. A commit that the target has since dropped stays out of the diff. The worktree stays after landing,
    /// until `gc`.
    ///
    /// With --json: the change, as `status` lists it.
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
    ///
    /// It takes a local branch, checked out or not, or the path of a worktree, even one with a detached HEAD. The name
    /// is the branch's, with `-` for `/`. A branch that is checked out in the main checkout needs --target. Adopting it
    /// again keeps its name, evidence and findings, and a new --task, --own or --target replaces the earlier one.
    ///
    /// The snapshot is the tree of the branch's latest commit. Whatever `git status` lists in its worktree is refused
    /// as `unsupported-file`, which neither `approve` nor an override passes, so commit, stash or ignore it. The base
    /// is the merge base with the target, found anew by each command, so you can commit, rebase or merge at any time.
    /// Policy comes from the target, even when the branch is what you have checked out.
    ///
    /// The gate judges the branch's whole diff, and also searches each commit and its message for credentials. It does
    /// not judge commits that your own target has, though a push of the branch sends those too. A file that both sides
    /// have changed and that has a `merge` attribute is a `conflict` until you merge the target in.
    ///
    /// Nothing writes to the branch, its index or its files, and no sandbox sees its worktree. `land` puts one commit
    /// on the target, with the branch's commit messages, and leaves the branch where it is. `send` gives a builder a
    /// copy. `change sync` and `shell` refuse. `change rm` forgets the change, and so does `gc` once the branch is both
    /// merged and deleted.
    ///
    /// A merge by another tool is that tool's own commit, and only `land` ties a commit to the evidence. Once the
    /// branch is merged, rebased or squashed into the target, commands say so and exit with 1. If the branch or its
    /// worktree is deleted, they exit with 2; `change adopt BRANCH` goes on without the worktree.
    ///
    /// New work under a merged branch's name starts a new change on the same target, without the old task, scope or
    /// findings. A branch that was deleted unmerged and made again keeps its open findings, until a review resolves
    /// them or you run `change rm`.
    ///
    /// With --json: the change, as `status` lists it.
    Adopt {
        /// A local branch, or the path of a worktree
        branch: String,
        /// The change's name [default: made from the branch's]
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
    ///
    /// A target that has moved needs no sync while the merge is clean. A change also follows a target that is renamed.
    /// The gate refuses each conflict until it is resolved:
    ///
    /// - Text gets markers, which must be removed.
    ///
    /// - A binary file or a link keeps the change's version. Edit or delete it, or `approve`.
    ///
    /// - A file that one side modified and the other deleted is kept as modified. Edit or delete it, or `approve`.
    ///
    /// - A file that meets a directory becomes `NAME~conflict`. Rename or remove it.
    ///
    /// The exit status is 0 even if conflicts are left.
    ///
    /// With --json: `base` and `conflicts`.
    Sync {
        /// The change [default: the change whose worktree this is]
        change: Option<String>,
        /// Land on this branch from now on, as when the target has been deleted
        #[arg(long, value_name = "BRANCH")]
        target: Option<String>,
    },
    /// Remove a change and the worktree that was made for it; its content stays under refs/supervisor/
    ///
    /// This works for any change, and frees its name. Its record and its cost stay. It needs --force to drop what no
    /// snapshot holds, such as the ignored files of a hand-made change, or a credential.
    ///
    /// With --json: `removed` and `kept`.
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
