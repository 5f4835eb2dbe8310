use std::io::IsTerminal;

use super::{Context, Exit, output, progress, text_or_stdin};
use crate::daemon::{self, requests};
use crate::engine::{AuditOptions, AuditReport, AuditRequest, PassOrFail};
use crate::model::{ChangeName, StreamId, Usd};
use crate::{Result, refuse, view};

/// Review commits or a diff once, print the findings as Markdown, and exit by the verdict
///
/// `A..B` and `A...B` both mean what B has added since its merge base with A. One commit is compared with its first
/// parent. A diff on stdin may have 32 MiB, and must apply to HEAD or to --base, so that the reviewers get whole files.
/// Your index and your files are not touched.
///
/// The reviewers work in the usual sandbox and a throwaway checkout, and load no agent configuration from it. No checks
/// run. A diff that adds a credential, or a file over 10 MiB, reaches no reviewer. An audit cannot be approved, so
/// adopt the branch if that is a false alarm.
///
/// Without --target, the policy and the prompts come from HEAD. If HEAD holds any of the commits, they come from A or
/// from the commit's parent instead, and for a diff from the commit that it applies to. In CI, or with someone else's
/// branch checked out, pass `--target origin/main`.
///
/// The reviewers' words are only text in the output, with no links, images, mentions or HTML. The sessions show in
/// `cost`, and in `log audit-1`. An audit leaves no worktree, ref, lesson or row in `status`, and its verdict is no
/// evidence for landing.
///
/// The exit status is 0 if every reviewer passes it, and 1 for a blocking finding or a `secret`. It is 2 for an empty
/// diff, a reviewer with no valid verdict after three tries, a file over 10 MiB, a spent budget or any other error.
///
/// With --json: `name`, `verdict` (`pass` or `fail`), `diff_sha256`, `files`, `reviews` (`role`, `verdict`, `session`),
/// `findings` (`id`, `role`, `severity`, `summary`, `path`, `line`), `reasons` (`code`, `message`) and `cost_usd`.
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
    /// The most to spend, in US dollars [default: `limits.budget`, or 20]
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
