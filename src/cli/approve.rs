use super::{Context, Exit, output};
use crate::daemon::requests;
use crate::engine::ApprovalReport;
use crate::{Result, text};

/// Allow what needs your approval in one exact diff: protected paths, changed tests, false alarms
///
/// An approval covers one digest, and only the reasons that stand at that moment and need nothing but your word. Any
/// edit to the change ends it. A run that was waiting for it goes on by itself.
///
/// With --json: `change`, `diff_sha256`, `approved`, `reasons` and `resumed`.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run [default: the change whose worktree this is]
    change: Option<String>,
    /// Refuse unless the diff still has this digest (8 digits or more)
    #[arg(long)]
    digest: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let change = context.change(args.change)?;
    context.project.journal()?.change(&change)?;
    let report: ApprovalReport = context.call(requests::Approve { change, digest: args.digest })?;
    let ApprovalReport { change, diff_sha256, approved, reasons, resumed } = &report;
    let paths = text::inline(&text::listed(approved.iter().filter_map(|reason| reason.path.as_ref())));
    context.report(&report, || match diff_sha256.as_ref().filter(|_| reasons.is_empty()) {
        None => {
            format!("{change}: not approved\n  {}", reasons.iter().map(output::reason).collect::<Vec<_>>().join("\n  "))
        }
        Some(_) if approved.is_empty() => format!("Nothing in {change} needs approval."),
        Some(digest) if *resumed => {
            format!(
                "Approved {paths} in diff {}. The run goes on; follow it with `supervisor resume {change}`.",
                digest.short()
            )
        }
        Some(digest) => format!("Approved {paths} in diff {}.", digest.short()),
    })?;
    Ok(Exit::done_if(reasons.is_empty()))
}
