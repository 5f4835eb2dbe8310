use super::{Context, Exit};
use crate::Result;
use crate::engine::{ForkOptions, Order};
use crate::model::Usd;

/// Start a new run from an attempt of an earlier one, with another agent or model in one role
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or one of its changes
    run: String,
    /// The role that is played differently [default: the builder]
    #[arg(long)]
    role: Option<String>,
    /// Who plays it [default: the same agent]
    #[arg(long)]
    agent: Option<String>,
    /// On which model [default: that agent's own]
    #[arg(long)]
    model: Option<String>,
    /// The attempt that a writer makes again, or whose result a reviewer gets [default: the first; the last]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// The new change's name [default: the original's, with -fork]
    #[arg(long)]
    name: Option<String>,
    /// The most that the new run may spend before it waits for you [default: `limits.budget`, or 20]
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
    let Args { run, role, agent, model, attempt, name, budget, land, detach } = args;
    let order = Order::fork(&context.project, &run, ForkOptions { role, agent, model, attempt, name, budget, land })?;
    super::run::start(order, detach, context, |_, _| Ok(()))
}
