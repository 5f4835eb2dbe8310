use std::time::Duration;

use super::{Context, Exit, output};
use crate::Result;
use crate::model::{Part, Record};
use crate::view::{self, Tone};

/// Print what has happened; with --json, one event a line
#[derive(clap::Args)]
pub struct Args {
    /// Only this change or run
    change: Option<String>,
    /// Keep printing events as they come
    #[arg(long, short)]
    follow: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let (stream, names) = args.change.map(|name| context.project.journal()?.resolve(&name)).transpose()?.unzip();
    // One of a run's several changes has a story of its own.
    let member = match (&stream, names.as_deref()) {
        (Some(id), Some([name])) if context.project.journal()?.change_in(id, name)?.spec.part == Part::Member => {
            Some(name)
        }
        _ => None,
    };
    let mut seen = 0;
    if !context.json && context.project.journal()?.head()? == 0 {
        eprintln!("Nothing has happened yet. Give the agents a task with `supervisor run TASK`.");
    }
    loop {
        // Opened anew each time, since there may have been no journal before.
        for record in context.project.journal()?.records_after(seen, stream.as_ref())? {
            seen = record.seq;
            if member.is_some_and(|name| record.change.as_ref() != Some(name)) {
                continue;
            }
            if context.json { output::json(&record)? } else { print(&record) }
        }
        if !args.follow {
            return Ok(Exit::Done);
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn print(record: &Record) {
    let time = view::clock(record.at, "%m-%d %H:%M:%S");
    let subject = record.change.as_ref().map_or(record.stream.as_str(), |change| change.as_str());
    for (tone, line) in view::narrate(&record.event) {
        let line = format!("{} {subject} {}", output::style(Tone::Quiet).apply_to(&time), output::marked(tone, &line));
        println!("{}", output::fitted(&line));
    }
}
