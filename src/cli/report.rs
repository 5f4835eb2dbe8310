use super::{Context, Exit};
use crate::view::Report;
use crate::{Result, refuse};

/// Print a run's record as Markdown, fit for a pull request
///
/// It only reads the journal, and needs no worktree, ref or configuration. It tells what held when the gate last
/// decided: at a landing, at `verify`, or when the run stopped. For what holds now, use `gate-check`. Its sections are:
///
/// - Asked: the task, each change's task and criteria, your later messages, and the names of attached files.
///
/// - Assumed: the plan's assumptions.
///
/// - Decided: the plan's approach, questions with their answers, the choices left to the agents, their messages to each
///   other, and the paths that were granted.
///
/// - Answered: the result of a run that changes nothing.
///
/// - Changed: each change's digest, files, attempts and commit, and the builder's own account.
///
/// - Proven: each check and review, and what became of blocking findings. Flaky, waived and unsandboxed evidence is
///   marked.
///
/// - Overridden or dismissed: an override with its reason, waived checks, dismissed findings and approved paths.
///
/// - Follow-ups: what agents noticed and left alone.
///
/// - Cost: in all and by role, with the models that answered.
///
/// Any word that Markdown or a forge could act on, such as `@ann`, `#12` or a URL, is set as code, so nobody is
/// mentioned and no issue is closed. Control characters are spelled out. The checkout and its worktrees become `.`,
/// your home `~` and the state directory `[state]`; other paths stay. A quotation is cut at 4,000 bytes, and a list at
/// 50 items.
///
/// With --json nothing is cut, up to 1,000 files a change: `id`, `state`, `route`, `target`, `fork`, `task`,
/// `attached`, `approach`, `answer`, `assumptions`, `decisions`, `left_to_agents`, `landing`, `problem`, `follow_ups`,
/// `cost_usd`, `cost`, `budget`, `roles` and `changes`. Each change has `name`, `state`, `task`, `criteria`,
/// `messages`, `mail`, `granted`, `attempts`, `account`, `problem`, `diff_sha256`, `files`, `paths`, `conflicts`,
/// `commit`, `ruling`, `reviewers`, `findings`, `waived` and `approved`.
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
