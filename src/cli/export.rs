use std::io::BufWriter;

use super::{Context, Exit, output};
use crate::Result;
use crate::view::export;

/// Write events as JSON Lines, with the hashes that chain them
///
/// It only reads the journal. Unlike a report, an export has local paths. Each line has a `type`:
///
/// - `header` has `format` and `version`.
///
/// - `event` has `previous`, `hash`, and in `record` the event as `log --json` has it, in the very bytes that were
///   hashed.
///
/// - `blob`, with --blobs, has `sha256`, and `text` or else `base64`. It comes once, before the first event that names
///   it.
///
/// - `dropped` has the `sha256` of a blob that `gc` has dropped.
#[derive(clap::Args)]
pub struct Args {
    /// Only this run, or the one that this change is part of
    run: Option<String>,
    /// Make it self-contained: add the prompts, answers, logs and attached files
    #[arg(long)]
    blobs: bool,
    /// Print the JSON Schema of a line instead
    #[arg(long, conflicts_with_all = ["run", "blobs"])]
    pub schema: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let blobs = context.project.blobs();
    let stream = args.run.map(|name| journal.trace(&name)).transpose()?.map(|(id, _)| id);
    let mut out = BufWriter::new(std::io::stdout().lock());
    export::write(journal.entries(0, stream.as_ref()), args.blobs.then_some(&blobs), &mut out).map(|()| Exit::Done)
}

pub fn print_schema() -> Result<Exit> {
    output::line(serde_json::to_string_pretty(&export::schema())?)?;
    Ok(Exit::Done)
}
