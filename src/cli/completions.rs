use clap::CommandFactory;

use super::{Cli, Exit, output};
use crate::Result;

/// Print completions for your shell, as in `source <(supervisor completions bash)`
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read them
    shell: clap_complete::Shell,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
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
