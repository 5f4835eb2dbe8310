use serde_json::json;

use super::{Context, Exit, text_or_stdin};
use crate::Result;
use crate::daemon::requests;
use crate::model::{FindingId, Objection, Severity};

/// Raise a blocking finding of your own, which goes to the builder
///
/// A comment may have 16 KiB. It stays open until a reviewer of a later diff lists it as resolved, or until you dismiss
/// it. It renews the builder's attempts.
///
/// With --json: `finding` and `change`.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run
    change: String,
    /// The file, with a line of its new version if you like
    #[arg(value_name = "PATH[:LINE]")]
    place: String,
    /// What is wrong, or `-` to read it from stdin
    #[arg(allow_hyphen_values = true, value_parser = super::free_text)]
    text: String,
    /// Refuse unless the diff still has this digest (8 digits or more)
    #[arg(long)]
    digest: Option<String>,
}

pub fn run(Args { change, place, text, digest }: Args, context: &Context) -> Result<Exit> {
    let spec = context.project.journal()?.change(&change)?.1.spec;
    let with_line = place.rsplit_once(':').and_then(|(path, line)| Some((path, Some(line.parse().ok()?))));
    let (path, line) = with_line.unwrap_or((&place, None));
    let path = Some(path.trim_start_matches("./").to_owned());
    let objection = Objection { severity: Severity::Blocking, summary: text_or_stdin(text)?, path, line };
    let finding: FindingId = context.call(requests::Comment { change, digest, objection })?;
    let name = &spec.name;
    context.report(&json!({"finding": finding, "change": name}), || match spec.kind.is_by_hand() {
        true => format!("Raised {finding}. It blocks {name} until a review resolves it, or you dismiss it."),
        false => format!("Raised {finding}, which goes to the builder. Follow with `supervisor resume {name}`."),
    })?;
    Ok(Exit::Done)
}
