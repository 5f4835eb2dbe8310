use super::{Context, Exit, output};
use crate::Result;

/// Judge a change as it is now, and give every reason against it; runs nothing
#[derive(clap::Args)]
pub struct Args {
    /// [default: the change whose worktree this is]
    change: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let (_, change) = context.project.journal()?.change(&context.change(args.change)?)?;
    let spec = change.spec.clone();
    let judgement = context.project.judge(change)?;
    context.warn_about_config(&spec.target)?;
    context.report(&judgement, || output::judgement(&judgement, spec.by_hand))?;
    Ok(Exit::done_if(judgement.accepted))
}
