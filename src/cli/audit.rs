use std::io::IsTerminal;

use super::{Context, Exit, output, progress, text_or_stdin};
use crate::daemon::{self, requests};
use crate::engine::{AuditOptions, AuditReport, AuditRequest, PassOrFail};
use crate::model::{ChangeName, StreamId, Usd};
use crate::{Result, refuse, view};

/// Review commits or a diff once, print the findings as Markdown, and exit by the verdict
#[derive(clap::Args)]
pub struct Args {
    /// `A..B` or `A...B` for what B adds to A, one commit, or `-` for a unified diff on stdin
    range: String,
    /// What the code is for, which the reviewers hold it to; `-` reads it from stdin
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Review with this role; can be repeated [default: the project's reviewers]
    #[arg(long)]
    role: Vec<String>,
    /// The commit that the diff on stdin applies to [default: HEAD]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Take policy and prompts from here [default: HEAD, or where the diff starts if HEAD holds any of it]
    #[arg(long, value_name = "REV")]
    target: Option<String>,
    /// The most to spend, in US dollars [default: limits.budget]
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
}

pub fn run(Args { range, task, role, base, target, budget }: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let is_diff = range == "-";
    if is_diff && task.as_deref() == Some("-") {
        refuse!("the diff and the task cannot both come on stdin", "Give the task as text.");
    }
    if is_diff && std::io::stdin().is_terminal() {
        refuse!(
            "`-` reads a diff from stdin, which is a terminal",
            "Pipe one in: `git diff HEAD | supervisor audit -`."
        );
    }
    if !is_diff && base.is_some() {
        refuse!("--base is for a diff on stdin", "Name the start in the range, like `main..HEAD`.");
    }
    let options = AuditOptions { task: text_or_stdin(task.unwrap_or_default())?, roles: role, target, budget };
    let order = match is_diff {
        true => AuditRequest::of_diff(project, std::io::stdin(), base.as_deref().unwrap_or("HEAD"), options)?,
        false => AuditRequest::of_range(project, &range, options)?,
    };
    for notice in &order.notices {
        output::note(notice);
    }
    let (stream, name): (StreamId, ChangeName) = daemon::call(project, requests::OpenAudit { order: Box::new(order) })?;
    let request = requests::Audit { change: name.to_string() };
    let report: AuditReport = progress::follow(project, &stream, project.journal()?.head()?, request)?;
    context.report(&report, || view::audit_page(&report))?;
    Ok(Exit::done_if(report.verdict == PassOrFail::Pass))
}
