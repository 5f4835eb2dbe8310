use std::io::Write;

use serde_json::json;

use super::{Context, Exit};
use crate::config::{self, PROJECT_FILE};
use crate::{Context as _, Result, refuse, text};

/// Write a commented supervisor.toml, with the commands that the project's files suggest
#[derive(clap::Args)]
pub struct Args {
    /// The branch to look at [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let repo = context.project.repo()?;
    let path = project.root.join(PROJECT_FILE);
    let target = project.target(args.target)?;
    let tip = repo.tip(&target)?;
    if path.symlink_metadata().is_ok() || repo.file_at(&tip, PROJECT_FILE.as_ref())?.is_some() {
        refuse!("the project has a {PROJECT_FILE} already", "Edit it. `supervisor doctor` shows what it amounts to.");
    }
    let commands = project.detect(&repo, &tip)?.map(|detected| detected.commands);
    let content = config::first_file(commands.as_ref())?;
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(content.as_bytes()));
    written.cannot(format_args!("write {}", path.display()))?;
    context.report(&json!({"file": path, "commands": commands}), || match &commands {
        Some(commands) => {
            format!("Wrote {PROJECT_FILE}: {}.\nRead it, and commit it.", text::inline(&commands.to_string()))
        }
        None => format!(
            "Wrote {PROJECT_FILE}, but found no tests on {}. Nothing is accepted until you name a check there.",
            text::inline(&target)
        ),
    })?;
    Ok(Exit::Done)
}
