use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGINT;

use super::{Context, Exit, comparison, output, progress, run, text_or_stdin};
use crate::daemon::{self, requests};
use crate::model::*;
use crate::project::Project;
use crate::request::{ChangeRequest, Lineup, RunOptions, Variant};
use crate::view::Contender;
use crate::workflow::planning::PLAIN_ROUTE;
use crate::{Problem, Result, refuse, text};

const FOR_A_NEW_ONE: [&str; 11] =
    ["agents", "runs", "name", "route", "context", "profile", "own", "target", "with_uncommitted", "waive", "detach"];

/// Race agents or models on one task, under one budget and one gate, and choose what lands
///
/// --agents takes configurations, separated by commas. A task can have 26 runs in all.
///
/// - `codex` has that agent do the task, as the route's last writer or its planner.
///
/// - `claude:opus` does the same on that model, and `:opus` keeps the usual agent.
///
/// - `verifier=codex:gpt-5.5` applies either form to that role.
///
/// - `@cheap` is a profile.
///
/// - `@cheap+claude+scout=:haiku` joins several. Agents and models override the profile.
///
/// - `default` changes nothing.
///
/// As in a profile, a role's model and effort are dropped when it gets another agent, and the roles that are `like` it
/// follow.
///
/// Each run is an ordinary one with a change of its own, such as `fix-a` and `fix-b`. Any of their ids or names stands
/// for the comparison. They start from one commit, work at the same time, and each follows the target if it moves. The
/// route must have a writer and no planner.
///
/// All get the same checks and reviewers, so configurations with different reviewers are refused. Reviewers are not
/// told who built a change. No lesson passes from one run to another, and no sandbox sees another's git objects. They
/// share one budget, which each live session can overshoot by one response. `resume --budget` on any of them sets it
/// for all. --resume leaves alone those that were accepted or have used up their attempts.
///
/// At the end it prints a column for each run, with its state, lines changed, checks, reviews, trials, attempts, time
/// and cost, and the command that lands it if the gate accepts. Time is that of sessions and checks, without waiting.
/// Nothing lands by itself. Once one has landed on the target, the others can land only with --branch.
///
/// The exit status is 3 if any run waits for you. Otherwise it is 0 if any is accepted, 2 if the machine or a provider
/// stopped one, and 1 in other cases.
///
/// With --json: `id`, `base`, `cost_usd`, `cost`, `budget` and `runs`. Each run has its usual fields, and `name`,
/// `configuration`, `files`, `checks`, `trials`, `reviews`, `attempts`, `seconds`, `problem`, `land` and, with --diffs,
/// `patch`. In `status --json`, each has `comparison`, the id of the first, and its `budget.used_usd` is its own part.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["task", "show", "resume", "cancel"]).required(true))]
pub struct Args {
    /// What to do, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    task: Option<String>,
    #[command(flatten)]
    contenders: Contenders,
    /// The changes' name, to which a letter is added [default: the task's first words]
    #[arg(long)]
    name: Option<String>,
    /// The roles to take each through, from `supervisor roles`
    #[arg(long, default_value = PLAIN_ROUTE)]
    route: String,
    #[command(flatten)]
    briefing: run::Briefing,
    #[command(flatten)]
    scope: super::change::Scope,
    /// Do without this check if it already fails on the target; can be repeated
    #[arg(long, value_name = "CHECK")]
    waive: Vec<String>,
    /// Print the comparison's id and return at once
    #[arg(long)]
    detach: bool,
    /// Show the comparison that this run or change is part of, or else it and its forks
    #[arg(long, value_name = "RUN", conflicts_with_all = FOR_A_NEW_ONE, conflicts_with = "budget")]
    show: Option<String>,
    /// Continue its unfinished runs and wait for them; --budget is then a new total
    #[arg(long, value_name = "RUN", conflicts_with_all = FOR_A_NEW_ONE)]
    resume: Option<String>,
    /// Stop all of its runs, and keep their work
    #[arg(long, value_name = "RUN", conflicts_with_all = FOR_A_NEW_ONE, conflicts_with = "budget")]
    cancel: Option<String>,
    /// Print the diffs too, one after another
    #[arg(long, conflicts_with = "detach")]
    diffs: bool,
}

#[derive(clap::Args)]
pub struct Contenders {
    /// Configurations, each `[ROLE=]AGENT[:MODEL]`, `[ROLE=]:MODEL`, `@PROFILE`, several of those
    /// joined by `+`, or `default`
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    agents: Vec<Variant>,
    /// How often each configuration runs
    #[arg(long, value_name = "N", default_value_t = 1)]
    runs: usize,
}

impl Contenders {
    pub fn are_named(&self) -> bool {
        !self.agents.is_empty() || self.runs != 1
    }

    pub fn lineup(&self) -> Result<Lineup> {
        Lineup::new(self.agents.clone(), self.runs)
    }
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let briefing = RunOptions::from(args.briefing);
    if let Some(name) = args.show.as_ref().or(args.resume.as_ref()).or(args.cancel.as_ref()) {
        let runs = if args.show.is_some() { relatives(project, name)? } else { siblings(project, name)? };
        if args.resume.is_some() {
            resume(project, &runs, briefing.budget)?;
        }
        for run in runs.iter().filter(|_| args.cancel.is_some()) {
            daemon::call(project, requests::Cancel { run: run.to_string() })?;
        }
        let exit = comparison::report(context, &runs, args.diffs)?;
        return Ok(if args.resume.is_some() { exit } else { Exit::Done });
    }
    let lineup = args.contenders.lineup()?;
    if lineup.entries().count() == 1 {
        refuse!("one run is nothing to compare", "Name configurations, like `--agents claude,codex`, or give --runs.");
    }
    let task = text_or_stdin(args.task.unwrap_or_default())?;
    let order = ChangeRequest::by_hand(project, args.name.as_deref(), task, args.scope.into())?;
    let (route, options) =
        (&args.route, RunOptions { route: Some(args.route.clone()), waived: args.waive, ..briefing });
    let judges = std::cell::OnceCell::new();
    let orders = order.into_siblings(project, &lineup, |order, variant| {
        let order = order.into_run(project, RunOptions { variant: variant.clone(), ..options.clone() })?;
        if !order.writes_at_once() {
            refuse!(
                "the route `{route}` has no writer of its own, so there would be no one change to compare",
                "Take another, like `build`. For planners, use `supervisor fork RUN --role planner --agents A,B`."
            );
        }
        if *judges.get_or_init(|| order.judges()) != order.judges() {
            refuse!(
                "`{variant}` has other reviewers than the first configuration, so they would not face the same gate",
                "Give all the same. To compare reviewers, use `supervisor fork RUN --role verifier --agents A,B`."
            );
        }
        Ok(order)
    })?;
    race(orders, args.detach, args.diffs, context)
}

/// Starts one run, or several as siblings.
pub fn start(orders: Vec<ChangeRequest>, detach: bool, context: &Context) -> Result<Exit> {
    match <[ChangeRequest; 1]>::try_from(orders) {
        Ok([only]) => run::start(only, detach, context, |_, _| Ok(())),
        Err(several) => race(several, detach, false, context),
    }
}

fn race(mut orders: Vec<ChangeRequest>, detach: bool, with_diffs: bool, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let seen = project.journal()?.head()?;
    let remember_notices: Vec<_> = orders.iter_mut().map(|order| order.drop_repeated_notices(project)).collect();
    let mut notices = Vec::new();
    for notice in orders.iter().flat_map(|order| &order.notices) {
        if detach && !notices.contains(notice) {
            output::note(notice);
            notices.push(notice.clone());
        }
    }
    let runs = despite_ctrl_c(|| open(project, orders))?;
    remember_notices.into_iter().for_each(|remember| remember());
    let id = &runs[0];
    if detach {
        let value = serde_json::json!({"id": id, "runs": runs});
        return context.report(&value, || id.to_string()).map(|()| Exit::Done);
    }
    wait(project, &runs, seen)?;
    comparison::report(context, &runs, with_diffs)
}

fn open(project: &Project, orders: Vec<ChangeRequest>) -> Result<Vec<StreamId>> {
    let mut runs: Vec<StreamId> = Vec::new();
    for order in orders {
        let opened = daemon::call(project, requests::Open { order: Box::new(order.younger_than(runs.first())) });
        let (id, change): (StreamId, ChangeSummary) = opened.map_err(|problem| match runs.first() {
            Some(id) => {
                let started = text::listed(&runs);
                let next = format!("{}\n`supervisor compare --cancel {id}` stops {started}.", problem.next);
                Problem { next, ..problem }
            }
            None => problem,
        })?;
        let variant = Contender::read(project, &id)?.configuration.unwrap_or_default();
        output::aside(format_args!("Run {id}: {}, by {}", change.name, text::inline(&variant)));
        runs.push(id);
    }
    let id = &runs[0];
    output::aside(format_args!(
        "They go on after Ctrl-C. `supervisor compare --resume {id}` follows them, and `--cancel {id}` stops them."
    ));
    Ok(runs)
}

/// Holds Ctrl-C back until `work` is done, since half a comparison could not be completed later.
fn despite_ctrl_c<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_done = Arc::new(AtomicBool::new(false));
    let was_pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, is_done.clone())?;
    signal_hook::flag::register(SIGINT, was_pressed.clone())?;
    let outcome = work();
    is_done.store(true, Ordering::SeqCst);
    if outcome.is_ok() && was_pressed.load(Ordering::SeqCst) {
        signal_hook::low_level::emulate_default_handler(SIGINT)?;
    }
    outcome
}

fn siblings(project: &Project, name: &str) -> Result<Vec<StreamId>> {
    let journal = project.journal()?;
    let Some(comparison) = journal.run(journal.trace(name)?.0.as_str())?.and_then(|run| run.comparison) else {
        refuse!("{name} is part of no comparison", "Start one with `supervisor compare TASK --agents A,B`.");
    };
    Ok(RunSummary::siblings(&journal.runs()?, &comparison))
}

/// The siblings of a run in a comparison. For any other, the run that it goes back to, and all that were forked from that.
fn relatives(project: &Project, name: &str) -> Result<Vec<StreamId>> {
    let journal = project.journal()?;
    let id = journal.trace(name)?.0;
    if journal.run(id.as_str())?.is_some_and(|run| run.comparison.is_some()) {
        return siblings(project, name);
    }
    let forks = journal.forks()?;
    let mut family = vec![id];
    // A fork is younger than its original, so one pass each way finds them all.
    for (fork, original) in forks.iter().rev() {
        if *fork == family[0] {
            family[0] = original.clone();
        }
    }
    for (fork, original) in forks {
        if family.contains(&original) && !family.contains(&fork) {
            family.push(fork);
        }
    }
    if family.len() == 1 {
        refuse!(
            "{name} is part of no comparison, and has no forks",
            "Start one with `supervisor compare TASK --agents A,B`, or `supervisor fork {name}`."
        );
    }
    Ok(family)
}

/// Those that have had their chance are left alone, even if the target has moved since.
fn resume(project: &Project, runs: &[StreamId], budget: Option<Usd>) -> Result<()> {
    let seen = project.journal()?.head()?;
    if let Some(usd) = budget {
        daemon::call(project, requests::Budget { run: runs[0].to_string(), usd })?;
    }
    for id in runs {
        let contender = Contender::read(project, id)?;
        if contender.run.state <= RunState::Waiting || contender.is_broken() {
            daemon::call(project, requests::Resume { run: id.to_string() })?;
        }
    }
    wait(project, runs, seen)
}

/// If the supervisor dies meanwhile, the journal still says how far they got.
fn wait(project: &Project, runs: &[StreamId], seen: i64) -> Result<()> {
    progress::follow_all(project, runs, seen).or_else(|it| if it.is_lack_of_space() { Err(it) } else { Ok(()) })
}
