//! Fills a journal with copies of its own first run, for `scripts/bench-history.sh`.
//!
//!     history JOURNAL_DIRECTORY RUNS EVENTS_EACH

use std::path::Path;

use supervisor::journal::Journal;
use supervisor::model::*;
use supervisor::{Result, refuse};

fn main() -> Result<()> {
    let [_, dir, runs, events_each] = &std::env::args().collect::<Vec<_>>()[..] else {
        refuse!("three arguments are needed", "Give a journal's directory, a number of runs, and of events for each.");
    };
    let (mut journal, first) = (Journal::create(Path::new(dir))?, StreamId::new("r1"));
    let mut pattern = journal.records_after(0, Some(&first))?;
    let Some(at) = pattern.iter().position(|record| matches!(record.event, Event::ToolCalled(_))) else {
        refuse!("run r1 called no tool", "Start from tests/fixtures/journal-1.");
    };
    // Most of a real run's events are its agents' calls.
    let padding = vec![pattern[at].clone(); events_each.parse::<usize>()?.saturating_sub(pattern.len())];
    pattern.splice(at..at, padding);

    for _ in 1..runs.parse()? {
        let id = StreamId::new(journal.next_id("r")?);
        let name = |name: &ChangeName| match name.as_str() == first.as_str() {
            true => ChangeName::new(&id),
            false => ChangeName::new(format!("{name}-{id}")),
        };
        let copy = |record: &Record| {
            let mut event = record.event.clone();
            match &mut event {
                Event::ChangeOpened(spec) => {
                    (spec.name, spec.after) = (name(&spec.name), spec.after.iter().map(name).collect());
                    spec.worktree.set_file_name(spec.name.as_str());
                }
                Event::SessionStarted(SessionStart { session, .. })
                | Event::Used(Usage { session, .. })
                | Event::ToolCalled(ToolCall { session, .. })
                | Event::VerdictGiven(Verdict { session, .. })
                | Event::SessionEnded { session, .. } => *session = SessionId::new(format!("{session}-{id}")),
                Event::LessonLearnt(lesson) => lesson.finding = FindingId::new(format!("{}-{id}", lesson.finding)),
                _ => {}
            }
            (record.change.as_ref().map(name), event)
        };
        journal.append(&mut Stream::new(id.clone()), pattern.iter().map(copy).collect())?;
    }
    println!("{} events", journal.head()?);
    Ok(())
}
