use serde_json::json;

use super::{Context, Exit};
use crate::{Result, refuse, text, view};

/// Print what a run's agents had to say: an answer, or else a plan, a specification and their accounts
///
/// With --json: `id`, `result`, `documents` (`change`, `role`, `text`) and `follow_ups`.
#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or one of its changes [default: the latest run]
    run: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let blobs = context.project.blobs();
    let Some(name) = args.run.or(journal.latest_run()?.map(|run| run.id.to_string())) else {
        refuse!("there is no run yet", "Ask something with `supervisor run --route ask QUESTION`.");
    };
    let (id, names) = journal.resolve(&name)?;
    let stream = journal.stream(&id)?;
    let mut parts = Vec::new();
    for change in names.iter().filter_map(|name| stream.change(name)) {
        for (role, document) in &change.planning.documents {
            parts.push((change.name(), role.to_string(), blobs.get(document)?));
        }
        let role = change.last_finished_turn().map(|turn| turn.start.role.to_string());
        parts.extend(role.zip(view::account(change, &blobs)).map(|(role, account)| (change.name(), role, account)));
    }
    let Some((.., last)) = parts.last() else {
        refuse!("{name} has no result yet", "Wait for it with `supervisor resume {name}`.");
    };
    let follow_ups = view::follow_ups(&stream, &blobs);
    let documents: Vec<_> =
        parts.iter().map(|(change, role, text)| json!({"change": change, "role": role, "text": text})).collect();
    context.report(&json!({"id": id, "result": last, "documents": documents, "follow_ups": follow_ups}), || {
        let headed = |(change, role, text): &(_, String, String)| {
            format!("{change}, from the {role}:\n{}", super::output::quoted(text))
        };
        // An answer is printed bare, so that it can be piped.
        let words = if stream.members().next().is_none() {
            text::inert(last)
        } else {
            parts.iter().map(headed).collect::<Vec<_>>().join("\n")
        };
        words + &super::output::follow_ups(&follow_ups)
    })?;
    Ok(Exit::Done)
}
