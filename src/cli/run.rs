use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::{Context, Exit, output, resume, text_or_stdin};
use crate::Result;
use crate::daemon::{self, requests};
use crate::model::{ChangeSummary, Part, StreamId};
use crate::project::Project;
use crate::request::{ChangeRequest, Origin, RunOptions, task_from_issue};
use crate::terminal::tmux;

/// Have agents do a task: build, check, review and repair, until the gate accepts
///
/// The work starts from the tip of the target, and the run names any uncommitted work that it therefore lacks. It ends
/// when the gate accepts or the attempts are used up, and exits with 3 at a hold that only you can release.
///
/// A name may have 64 letters, digits, `-`, `_` and `.`. A task and its follow-ups may total 768 KiB, and the files of
/// --context 20 MiB. A task that starts with the name of one of your agent's commands or skills, such as `/fix-issue
/// 12`, gets its text appended.
///
/// --issue takes the issue's description, whoever wrote it, without its HTML comments. Comments count only if their
/// author may write to the repository.
///
/// --with-uncommitted copies all that `git add --all` would stage, which is then checked, reviewed and landed with the
/// change. A plan can have only one such change, and work inside a submodule or a nested repository is refused. Your
/// checkout is never touched, so stash your own copy before you land.
///
/// --interactive runs the builder in Claude Code's or Codex's own interface, in the same sandbox, on the route `build`
/// unless you name another. `attach` steps in. The end of a turn starts the checks and reviews, and reviewers stay
/// headless.
///
/// - To deliver findings or a message, the supervisor restarts the agent on the same conversation. It waits for your
///   turn to end, and for a half-typed prompt until 20 seconds after your last key, when the draft moves to the
///   timeline.
///
/// - A prompt that you type renews the attempts, and joins the task. If its words were not seen typed, as with one
///   recalled from history, the timeline says so; `send` them.
///
/// - `limits.session` and `limits.silence` do not apply. The change is `waiting` when you have interrupted the builder,
///   or its screen has stood still for 20 seconds.
///
/// - A turn that you break off is not verified until your next prompt or `send`. Quitting in mid-turn interrupts the
///   run, and Ctrl-Z is ignored. A task over 100 KiB arrives as a file.
///
/// - Codex sees the checkout's `.codex` and `.agents` as empty. On a ChatGPT login it needs ChatGPT's own endpoint, and
///   was tested only as far as its start.
///
/// With --json: `id`, `state`, `changes`, `cost_usd`, `cost`, `budget` and `parked_until`. `budget` has `usd` and
/// `used_usd`, and is null while no session has counted.
#[derive(clap::Args)]
pub struct Args {
    /// What to do, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text, required_unless_present_any = ["plan", "issue"])]
    task: Option<String>,
    /// Carry out this plan file instead, with no planner
    #[arg(long, value_name = "FILE", conflicts_with_all = ["task", "name"])]
    plan: Option<PathBuf>,
    /// Take the task from this issue, which the pull request then closes; TASK adds to it
    #[arg(long, value_name = "N", conflicts_with = "plan")]
    issue: Option<u64>,
    /// The change's name [default: the task's first words]
    #[arg(long)]
    name: Option<String>,
    /// The roles to take it through, from `supervisor roles` [default: auto, in which a planner chooses]
    #[arg(long)]
    route: Option<String>,
    /// How many changes may be at work at once [default: `limits.jobs`, or 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    briefing: Briefing,
    #[command(flatten)]
    scope: super::change::Scope,
    /// Do without this check if it already fails on the target; can be repeated
    #[arg(long, value_name = "CHECK")]
    waive: Vec<String>,
    /// Land it once it is accepted; with --publish, merge its pull request once that may be
    #[arg(long)]
    land: bool,
    /// Build on the remote's target, and publish it once it is accepted
    #[arg(long)]
    publish: bool,
    /// Run the builder's own interface in its tmux window, to step into
    #[arg(long, short)]
    interactive: bool,
    /// Print the run and return at once
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub struct Briefing {
    /// Give every agent this file, such as a specification or a screenshot; can be repeated
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    /// Use the role settings of this profile: `quick`, `thorough`, `swapped` or one of your own
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The most to spend in all, before waiting for you [default: `limits.budget`, or 20]
    #[arg(long, value_name = "USD")]
    budget: Option<crate::model::Usd>,
}

impl From<Briefing> for RunOptions {
    fn from(Briefing { context, profile, budget }: Briefing) -> Self {
        Self { context, profile, budget, ..Self::default() }
    }
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let mut task = text_or_stdin(args.task.unwrap_or_default())?;
    let mut origin = Origin::from(args.scope);
    let mut notices = Vec::new();
    if let Some(number) = args.issue {
        let _spinner = output::spinner("Reading the issue");
        let issue = task_from_issue(project, &project.target(origin.target.clone())?, number)?;
        task = format!("{}\n\n{task}", issue.task).trim_end().to_owned();
        notices = issue.notices;
    }
    if args.publish {
        let _spinner = output::spinner("Fetching the target");
        notices.extend(origin.move_to_remote(project)?);
    }
    let mut order = ChangeRequest::by_hand(project, args.name.as_deref(), task, origin)?;
    order.notices.extend(notices);
    let order = order.into_run(
        project,
        RunOptions {
            route: args.route,
            land: args.land,
            publish: args.publish,
            issue: args.issue,
            waived: args.waive,
            interactive: args.interactive,
            plan: args.plan,
            jobs: args.jobs.map(Into::into),
            ..args.briefing.into()
        },
    )?;
    let wants_tmux = args.interactive && project.env.find_program("tmux").is_some();
    let session = wants_tmux.then(|| super::launch::tmux_session(project, None)).transpose()?;
    if session.is_some() {
        daemon::call(project, requests::Launch { tmux: session.clone(), stay: false })?;
    }
    start(order, args.detach, context, |id, change| {
        if args.interactive {
            output::aside(format_args!("Step into its builder with `supervisor attach {}`.", change.name));
        }
        let Some(session) = session.filter(|_| !context.json && std::io::stdin().is_terminal()) else { return Ok(()) };
        select_builder_when_there(session.clone(), project.clone(), id.clone());
        session.enter()
    })
}

/// Starts the run and, unless the user wants to `detach`, calls `first` and then waits for it.
pub fn start(
    mut order: ChangeRequest,
    detach: bool,
    context: &Context,
    first: impl FnOnce(&StreamId, &ChangeSummary) -> Result<()>,
) -> Result<Exit> {
    let project = &context.project;
    let remember_notices = order.drop_repeated_notices(project);
    // Whoever waits hears them with the rest of the run.
    for notice in order.notices.iter().filter(|_| detach) {
        output::note(notice);
    }
    let (id, change): (StreamId, ChangeSummary) = daemon::call(project, requests::Open { order: Box::new(order) })?;
    remember_notices();
    let subject = if change.part == Part::Lead { String::new() } else { format!(": {}", change.name) };
    if detach {
        output::aside(format_args!("Started run {id}{subject}. Follow it with `supervisor resume {id}`."));
        return context.report(&project.journal()?.run(id.as_str())?, || id.to_string()).map(|()| Exit::Done);
    }
    output::aside(format_args!("Run {id}{subject}. It goes on after Ctrl-C; `supervisor cancel {id}` stops it."));
    first(&id, &change)?;
    resume::wait_and_report(context, &id, 0)
}

/// Its window opens only after setup and any readers.
fn select_builder_when_there(session: tmux::Session, project: Project, run: StreamId) {
    std::thread::spawn(move || {
        let changes = || project.journal().and_then(|journal| journal.changes_of(&run)).unwrap_or_default();
        while !changes().iter().any(|change| change.terminal.is_some() && daemon::select_window(&session, change)) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
}
