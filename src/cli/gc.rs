use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::json;

use super::{Context, Exit, output};
use crate::daemon::{self, requests};
use crate::engine::{GcOptions, Stored};
use crate::{Result, text};

/// Show what takes up disk space, and free what can be made again; evidence and unlanded work stay
///
/// It frees the worktrees of landed changes that hold nothing more, and warm layers that have not been used for a week.
/// --all frees every layer that is not in use, and the packed history. Open changes and the files that were kept at a
/// landing always stay.
///
/// --older-than drops the snapshots, check logs, prompts and transcripts of what landed or was removed before then.
/// Events, answers, reports and attestations stay, and so does any output that open work or a branch's tip needs. Work
/// that never landed, such as a removed change or a builder's stash, goes only with --force. Git frees the objects when
/// it next prunes. Commands show a note in place of a dropped output, and `log --verify` tells it from a missing one.
///
/// With --json: `dry_run`, `freed_bytes`, `kept_bytes` and `items`, each with `what`, `path`, `bytes`, and in `kept`
/// the reason or null.
#[derive(clap::Args)]
pub struct Args {
    /// Only show what would be freed
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also free the dependencies and build output that the next check would start from
    #[arg(long)]
    all: bool,
    /// Also drop the snapshots, logs and transcripts of changes that landed or were removed longer ago, like 30d
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Option<Duration>,
    /// With --older-than, also drop their work that never landed, which may exist nowhere else
    #[arg(long, requires = "older_than")]
    force: bool,
}

fn age(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| format!("{error}; write an age like 30d or 12h"))
}

pub fn run(Args { dry_run, all, older_than, force }: Args, context: &Context) -> Result<Exit> {
    let spinner = output::spinner("measuring");
    let options = GcOptions { dry_run, all, older_than, force };
    let items: Vec<Stored> = daemon::call(&context.project, requests::Gc { options })?;
    drop(spinner);
    let total = |is_kept| items.iter().filter(|it| it.kept.is_some() == is_kept).map(|it| it.bytes).sum::<u64>();
    let freed = total(false);
    let kept = total(true);
    context.report(&json!({"dry_run": dry_run, "freed_bytes": freed, "kept_bytes": kept, "items": items}), || {
        let (fate, verb) = if dry_run { ("would be freed", "Would free") } else { ("freed", "Freed") };
        let row = |item: &Stored| {
            let fate = item.kept.as_ref().map_or(fate.to_owned(), |why| format!("kept: {why}"));
            [HumanBytes(item.bytes).to_string(), text::inline(&item.what), text::inline(&fate)]
        };
        let table = output::table(["SIZE", "WHAT", "FATE"], items.iter().map(row));
        format!("{table}\n{verb} {}; {} stays.", HumanBytes(freed), HumanBytes(kept))
    })?;
    Ok(Exit::Done)
}
