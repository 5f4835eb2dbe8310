use super::{Context, Exit};
use crate::model::Usd;
use crate::request::{ChangeRequest, ForkOptions};
use crate::{Problem, Result, refuse};

/// Start a new run from an attempt of an earlier one, with other agents or models
///
/// The original is left as it is, and you can land either. `compare --help` explains --agents, and several forks are a
/// comparison. Where the fork starts depends on the kind of --role:
///
/// - A writer starts from the files that the attempt found, with the failed checks and open findings of that moment.
///
/// - A reviewer starts from the files that the attempt left, with the open findings of others. The builder takes a turn
///   only if they are refused. For what has landed, use `audit`.
///
/// - A reader, such as the planner, starts just before its session.
///
/// A fork keeps the task and its follow-ups up to that point, and the documents, plan, answers, scope, waivers and
/// prompts. A waiver that has ended stays ended. It takes over no conversation, review or approval, has its own budget,
/// and is never interactive. Of a profile it takes only agents, models and efforts, and roles that are `like` a changed
/// one do not follow it.
///
/// A run of several changes is forked whole, from its plan. One of its changes can be forked alone once all that it
/// comes after have landed.
///
/// With --json: the run, as `run` prints it.
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or one of its changes
    run: String,
    #[command(flatten)]
    contenders: super::compare::Contenders,
    /// The role whose turn it starts from [default: the first that --agents names, or the builder]
    #[arg(long)]
    role: Option<String>,
    /// Short for `--agents AGENT`
    #[arg(long, conflicts_with = "agents")]
    agent: Option<String>,
    /// Short for `--agents :MODEL`
    #[arg(long, conflicts_with = "agents")]
    model: Option<String>,
    /// The attempt that a writer makes again [default: the first], or whose result a reviewer gets [default: the last]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// The new change's name [default: the original's, with -fork]
    #[arg(long)]
    name: Option<String>,
    /// The most to spend in all, before waiting for you [default: `limits.budget`, or 20]
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// Land it once it is accepted
    #[arg(long)]
    land: bool,
    /// Print the run and return at once
    #[arg(long)]
    detach: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let Args { run, contenders, role, agent, model, attempt, name, budget, land, detach } = args;
    let mut lineup = contenders.lineup()?;
    if agent.is_some() || model.is_some() {
        let spelt = agent.unwrap_or_default() + &model.map(|model| format!(":{model}")).unwrap_or_default();
        lineup.variants = vec![spelt.parse().map_err(|why| Problem::new(why, "Correct --agent or --model."))?];
    }
    if land && lineup.entries().count() > 1 {
        refuse!("only one of several forks can land", "Leave out --land, and choose when they have finished.");
    }
    let orders =
        ChangeRequest::fork(&context.project, &run, ForkOptions { role, lineup, attempt, name, budget, land })?;
    super::compare::start(orders, detach, context)
}
