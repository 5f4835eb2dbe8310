use serde_json::json;

use super::{Context, Exit};
use crate::{Result, text};

/// Agree to what this repository asks for, such as your ignored files or this machine's network
///
/// It lists what it grants. These need your consent:
///
/// - The patterns of `.worktreeinclude`. Without it nothing is copied, and you are told.
///
/// - The project's hooks, variables and MCP servers for the builder. Without it the builder works without them, and you
///   are told.
///
/// - `connect` or `network = "host"` on a check. Without it the check does not run, and no run starts.
///
/// - A `limits.budget` above your own. Without it yours applies.
///
/// You are asked again when a request changes, by its patterns, its services or the command of a check with the host's
/// network, and for another repository at the same path.
///
/// With --json: `trusted`.
#[derive(clap::Args)]
pub struct Args {
    /// Take back all that you have agreed to
    #[arg(long)]
    revoke: bool,
    /// The branch whose requests are meant [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH", conflicts_with = "revoke")]
    target: Option<String>,
}

pub fn run(Args { revoke, target }: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let requests = if revoke { None } else { Some(project.config(&project.target(target)?)?.consent.asked) };
    project.trust(requests.as_deref())?;
    context.report(&json!({"trusted": requests.as_deref().unwrap_or_default()}), || match requests.as_deref() {
        None => "This repository now gets nothing that needs your consent.".to_owned(),
        Some([]) => "This repository asks for nothing that needs your consent.".to_owned(),
        Some(requests) => {
            let lines: String = requests.iter().map(|request| format!("\n  {}", text::inline(request))).collect();
            format!("This repository now gets:{lines}\n`supervisor trust --revoke` takes that back.")
        }
    })?;
    Ok(Exit::Done)
}
