use std::io::{IsTerminal, Write};

use serde_json::json;

use super::{Context, Exit, output};
use crate::view::Tone;
use crate::{Result, text};

/// Print what would land, as a patch that `git apply` takes
///
/// For a change that has landed, it prints what landed. For a run of several changes, it prints all of them together.
/// Into a pipe or a file, a file with terminal control characters is written as binary. The digest is not the hash of
/// this patch.
///
/// With --json: `diff_sha256`, `files` (`path`, `added`, `removed`) and `patch`.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run [default: the change whose worktree this is]
    change: Option<String>,
    /// Only list the files
    #[arg(long)]
    stat: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let (_, change) = project.journal()?.change(&context.change(args.change)?)?;
    let is_for_a_person = std::io::stdout().is_terminal() && !context.json;
    let crate::project::Patch { files, digest, obstacles } = project.patch(change, !is_for_a_person && !args.stat)?;
    for reason in &obstacles {
        output::note(&reason.message);
    }
    let patch = files.iter().flat_map(|file| &file.text).copied().collect::<Vec<_>>();
    if context.json {
        let files: Vec<_> =
            files.iter().map(|it| json!({"path": it.path, "added": it.added, "removed": it.removed})).collect();
        output::json(&json!({"diff_sha256": digest, "files": files, "patch": String::from_utf8_lossy(&patch)}))?;
    } else if args.stat {
        for file in &files {
            let count = |tone, sign: &str, lines: usize| {
                output::style(tone).apply_to(format!("{:>6}", format!("{sign}{lines}")))
            };
            output::line(format_args!(
                "{}{}  {}",
                count(Tone::Good, "+", file.added),
                count(Tone::Bad, "-", file.removed),
                text::inline(&file.path)
            ))?;
        }
    } else if is_for_a_person {
        for line in text::inert(&String::from_utf8_lossy(&patch)).lines() {
            output::line(coloured(line))?;
        }
    } else {
        std::io::stdout().write_all(&patch)?;
    }
    Ok(Exit::Done)
}

pub fn coloured(line: &str) -> console::StyledObject<&str> {
    match line.as_bytes() {
        [b'+', ..] => output::style(Tone::Good),
        [b'-', ..] => output::style(Tone::Bad),
        [b'@', ..] => output::style(Tone::Busy),
        [b' ', ..] => output::style(Tone::Plain),
        _ => output::style(Tone::Plain).bold(),
    }
    .apply_to(line)
}
