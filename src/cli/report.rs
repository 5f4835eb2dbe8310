use super::{Context, Exit};
use crate::view::Report;
use crate::{Result, refuse};

/// Print a run's record as Markdown, fit for a pull request
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a change's name [default: this worktree's change, or else the latest run]
    run: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let journal = context.project.journal()?;
    let Some(name) = context.change(args.run).ok().or(journal.latest_run()?.map(|run| run.id.to_string())) else {
        refuse!("there is no run yet", "Start one with `supervisor run TASK`, or name a hand-made change.");
    };
    let (id, _) = journal.trace(&name)?;
    let (stream, records) = (project.stream_as_git_says(&id)?, journal.records_after(0, Some(&id))?);
    let report = Report::compile(&stream, &records, &project.blobs(), &project.env.home())?;
    context.report(&report, || report.markdown()).map(|()| Exit::Done)
}
