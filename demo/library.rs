//! Using the crate as a library: what the gate says of each open change in a repository.
//!
//!     cargo run --example library -- [REPOSITORY]

use std::path::PathBuf;

use supervisor::project::Project;
use supervisor::{Result, text};

fn main() -> Result<()> {
    let dir = std::env::args_os().nth(1).map_or(PathBuf::from("."), PathBuf::from);
    let project = Project::around(&dir)?;
    let journal = project.journal()?;
    for summary in journal.changes()?.iter().filter(|it| !it.state.has_landed() && it.worktree.exists()) {
        let (_, change) = journal.change(summary.name.as_str())?;
        // This takes a snapshot in memory. It runs nothing, and needs no daemon.
        let decision = project.judge(change)?;
        println!("{}: {}", summary.name, if decision.accepted { "accepted" } else { "refused" });
        for reason in &decision.reasons {
            // A message can hold an agent's words, which must not control the terminal.
            println!("  {}: {}", reason.code, text::inline(&reason.message));
        }
    }
    Ok(())
}
