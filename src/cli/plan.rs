use std::io::Write;
use std::path::PathBuf;

use super::{Context, Exit, resume, run, text_or_stdin};
use crate::daemon::{self, requests};
use crate::model::{ChangeSummary, StreamId};
use crate::request::{ChangeRequest, RunOptions};
use crate::{Context as _, Problem, Result, text};

/// Have the planner write a plan file, to read, edit and give to `run --plan`
///
/// Nothing is built. A planner's invalid plan goes back to it once, and then the run fails with the reasons.
///
/// With --json: `id`, `file`, `plan` and `cost_usd`.
#[derive(clap::Args)]
pub struct Args {
    /// What to do, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    task: String,
    /// Where to write it; an existing file is never replaced
    #[arg(long, short, value_name = "FILE", default_value = "plan.toml")]
    output: PathBuf,
    /// A route that has a planner
    #[arg(long, default_value = "auto")]
    route: String,
    #[command(flatten)]
    scope: super::change::Scope,
    #[command(flatten)]
    briefing: run::Briefing,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let file = args.output.display();
    if args.output.exists() || !args.output.with_file_name(".").is_dir() {
        return Err(Problem::new(
            format!("{file} exists already, or its directory does not"),
            "Name another file with --output.",
        ));
    }
    let order = ChangeRequest::by_hand(project, None, text_or_stdin(args.task)?, args.scope.into())?;
    let options = RunOptions { route: Some(args.route), plan_only: true, ..args.briefing.into() };
    let (id, _): (StreamId, ChangeSummary) =
        daemon::call(project, requests::Open { order: Box::new(order.into_run(project, options)?) })?;
    super::progress::follow_run(project, &id, 0)?;
    let Some(plan) = project.journal()?.change(id.as_str())?.1.planning.plan else {
        return resume::wait_and_report(context, &id, project.journal()?.head()?);
    };
    let written = std::fs::File::create_new(&args.output)
        .map_err(Problem::from)
        .and_then(|mut it| Ok(it.write_all(toml::to_string_pretty(&plan)?.as_bytes())?));
    written.cannot(format_args!("write the plan, which `supervisor result {id}` still has, to {file}"))?;
    let cost = project.journal()?.run(id.as_str())?.map(|run| run.cost).unwrap_or_default();
    context.report(
        &serde_json::json!({"id": id, "file": args.output, "plan": plan, "cost_usd": cost.usd()}),
        || {
            let changes =
                plan.changes.iter().map(|change| format!("  {}: {}\n", change.name, text::headline(&change.task, 80)));
            let changes = changes.collect::<String>();
            let cost = crate::view::cost::of_run(&cost, None);
            format!("{changes}Wrote {file}. Read it, then run `supervisor run --plan {file}`.\n{cost}")
        },
    )?;
    Ok(Exit::Done)
}
