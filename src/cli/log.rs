use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use serde_json::json;
use strum::VariantNames;

use super::{Context, Exit, output};
use crate::journal::{Blobs, Fault, Journal};
use crate::model::*;
use crate::view::{self, Tone};
use crate::{Result, refuse, text};

/// Print what has happened, with every command that agents ran and every refusal; with --json, one event a line
///
/// It only reads the journal, and works for a change that has been removed. Events that are only bookkeeping are
/// printed with --json, or when --kind names them. Keys and tokens are redacted.
///
/// A `tool-called` event has a shell command, or the file, pattern or arguments of another tool, but not its output. An
/// input over 2,000 bytes is stored beside the journal, up to 256 KiB. These are the agents' own accounts, and no
/// evidence. What a script runs in turn is not listed, and at most 20,000 are recorded for one process.
///
/// A `refused` event says in `by` who refused:
///
/// - `gate` refused a diff, at `verify`, at `land`, or when a run sent it back or stopped.
///
/// - `supervisor` refused a call to one of the agents' tools. Up to 1,000 are recorded for one process.
///
/// - `cli` means that Claude Code or Codex itself did not permit a call.
///
/// - `proxy` refused a connection of an agent, `install` or `setup`. The first 20 different ones of each process are
///   recorded. What the sandbox hides or keeps read-only is an ordinary error inside it, and no event.
///
/// With --session, the system prompt is the part that the supervisor adds to the agent's own. For a turn that you began
/// in an interactive builder, the prompt is what you typed.
///
/// Each event's hash is the SHA-256 of the previous event's hash, in hex, followed by the event's JSON, and events name
/// prompts, answers and logs by their SHA-256. --verify recomputes all of these, and exits with 1 at the first that is
/// wrong. The chain has no key, so whoever can write the journal can drop its last events or compute every hash anew.
/// To detect that, keep an export or the last hash elsewhere. Transcripts and the summaries for listings are not
/// covered.
///
/// With --json: for each event, `seq`, `at`, `stream`, `change`, `kind` and that kind's fields, which `export --schema`
/// describes. For --session: `change`, `start`, `ending`, `system`, `prompt` and `answer`. For --verify: `intact`,
/// `events` and `head` (how many are sound, and the last one's hash), and `fault` (null, or `seq` and `message`).
#[derive(clap::Args)]
pub struct Args {
    /// Only this change or run
    change: Option<String>,
    /// Only what this role did; can be repeated
    #[arg(long, value_delimiter = ',')]
    role: Vec<String>,
    /// Only events of this kind, such as tool-called or refused; can be repeated
    #[arg(long, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(Event::VARIANTS))]
    kind: Vec<String>,
    /// Keep printing events as they come
    #[arg(long, short)]
    follow: bool,
    /// Print this session's exact prompt and answer instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["change", "role", "kind", "follow"])]
    session: Option<String>,
    /// Verify the whole journal's hash chain and stored outputs instead
    #[arg(long, conflicts_with_all = ["change", "role", "kind", "follow", "session"])]
    verify: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    match &args.session {
        Some(id) => show_session(&SessionId::new(id), context),
        None if args.verify => verify(context),
        None => list(&args, context),
    }
}

fn list(args: &Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let blobs = context.project.blobs();
    let (stream, name) = args.change.as_ref().map(|name| journal.trace(name)).transpose()?.unzip();
    // One of a run's several changes has a story of its own.
    let member = match (&stream, name.flatten()) {
        (Some(id), Some(name)) if journal.change_in(id, &name)?.spec.kind == ChangeKind::Member => Some(name),
        _ => None,
    };
    check_roles(&args.role, &journal, context)?;
    if !context.json && journal.head()? == 0 {
        output::aside("Nothing has happened yet. Give the agents a task with `supervisor run TASK`.");
    }
    let mut seen = 0;
    let mut sessions = HashSet::new();
    loop {
        // Opened anew each time, since there may have been no journal before.
        for entry in context.project.journal()?.entries(seen, stream.as_ref()) {
            let (record, seq) = entry.and_then(|entry| Ok((entry.record()?, entry.seq)))?;
            let event = &record.event;
            seen = seq;
            let names_role = event.role().is_some_and(|role| args.role.iter().any(|it| it == role.as_str()));
            sessions.extend(event.session().filter(|_| names_role).cloned());
            let is_wanted = (member.is_none() || record.change == member)
                && (args.role.is_empty() || names_role || event.session().is_some_and(|id| sessions.contains(id)))
                && (args.kind.is_empty() || args.kind.iter().any(|kind| kind == event.kind()));
            match is_wanted {
                true if context.json => output::json(&record)?,
                true => print(record, !args.kind.is_empty(), &blobs)?,
                false => {}
            }
        }
        if !args.follow {
            return Ok(Exit::Done);
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A role is known if it is configured now, or has ever had a session.
fn check_roles(roles: &[String], journal: &Journal, context: &Context) -> Result<()> {
    if roles.is_empty() {
        return Ok(());
    }
    let config = context.project.checked_out_target().and_then(|target| context.project.config(&target));
    let configured = config.iter().flat_map(|config| config.roles.keys().cloned());
    let known: BTreeSet<_> = configured.chain(journal.roles()?).map(|role| role.to_string()).collect();
    if let Some(unknown) = roles.iter().find(|role| !known.contains(*role)) {
        let known = Vec::from_iter(known).join(", ");
        refuse!("there is no role called `{unknown}`", "The roles are: {known}.");
    }
    Ok(())
}

/// An event that has no words of its own is shown, as its fields, if it `is_asked_for`.
fn print(mut record: Record, is_asked_for: bool, blobs: &Blobs) -> Result<()> {
    if let Event::ToolCalled(ToolCall { input, whole: Some(hash), .. }) = &mut record.event
        && let Ok(whole) = blobs.get(hash)
    {
        *input = if blobs.dropped_by(hash).is_some() { format!("{input} {whole}") } else { whole };
    }
    let time = view::clock(record.at, "%m-%d %H:%M:%S");
    let subject = record.change.as_ref().map_or(record.stream.as_str(), |change| change.as_str());
    let mut lines = view::narrate_in_full(&record.event);
    if lines.is_empty() && is_asked_for {
        lines.push((Tone::Quiet, text::inline(&json!(record.event).to_string())));
    }
    for (tone, line) in lines {
        let line = format!("{} {subject} {}", output::style(Tone::Quiet).apply_to(&time), output::marked(tone, &line));
        output::line(output::fitted(&line))?;
    }
    Ok(())
}

fn show_session(id: &SessionId, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let blobs = context.project.blobs();
    let records = journal.stream_with(id)?.map(|stream| journal.records_after(0, Some(&stream))).transpose()?;
    let Some(exchange) = view::Exchange::of(id, &records.unwrap_or_default(), &blobs)? else {
        refuse!("there is no session `{id}`", "`supervisor log --kind session-started` lists them.");
    };
    context.report(&exchange, || {
        let parts = exchange.parts().map(|(title, text)| format!("\n\n{title}:\n{}", output::quoted(text)));
        [exchange.headline()].into_iter().chain(parts).collect()
    })?;
    Ok(Exit::Done)
}

fn verify(context: &Context) -> Result<Exit> {
    let spinner = output::spinner("verifying");
    let found = context.project.journal()?.verify(&context.project.blobs());
    drop(spinner);
    let mut report = json!(found);
    report["intact"] = json!(found.fault.is_none());
    context.report(&report, || match (&found.fault, &found.head) {
        (Some(Fault { message, .. }), _) => {
            let next =
                "All before it is sound. Restore the journal's directory from a backup, or compare with an export.";
            format!("{}\n{next}", output::marked(Tone::Bad, &text::inline(message)))
        }
        (None, Some(head)) => {
            let events = text::counted(found.events as usize, "event");
            let dropped =
                found.dropped_outputs.map(|count| format!(", apart from {count} that gc dropped")).unwrap_or_default();
            output::marked(
                Tone::Good,
                &format!("{events} and their stored outputs are intact{dropped}; the last hash is {head}"),
            )
        }
        (None, None) => "Nothing has happened yet.".to_owned(),
    })?;
    Ok(Exit::done_if(found.fault.is_none()))
}
