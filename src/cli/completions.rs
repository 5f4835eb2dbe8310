use std::path::PathBuf;

use clap::CommandFactory;

use super::{Cli, Exit, output};
use crate::{Context, Result};

/// Print completions for your shell, as in `source <(supervisor completions bash)`
///
/// With --json: `script`.
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read them
    shell: clap_complete::Shell,
    /// For packagers: also write a man page for each command into this directory
    #[arg(long, hide = true, value_name = "DIR")]
    man_pages: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    if let Some(dir) = &args.man_pages {
        clap_mangen::generate_to(Cli::command(), dir).cannot(format_args!("write to {}", dir.display()))?;
    }
    let all = Cli::command();
    let mut script = Vec::new();
    // The generator would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("supervisor").args(all.get_arguments()).subcommands(shown);
    clap_complete::generate(args.shell, &mut command, "supervisor", &mut script);
    let script = String::from_utf8(script)?;
    if json {
        output::json(&serde_json::json!({"script": script}))?
    } else {
        output::print(script)?
    }
    Ok(Exit::Done)
}
