//! How one run went, in the terms by which it is set beside others. All of it comes from the journal.

use std::collections::HashMap;

use serde::Serialize;

use crate::model::*;
use crate::project::Project;
use crate::{Problem, Result};

#[derive(Serialize)]
pub struct Contender {
    #[serde(flatten)]
    pub run: RunSummary,
    /// What `diff` and `land` know it by.
    pub name: ChangeName,
    pub configuration: Option<String>,
    /// As the gate last saw them.
    pub checks: Vec<Item>,
    pub trials: Vec<TrialItem>,
    pub reviews: Vec<Item>,
    pub attempts: u32,
    /// In sessions and checks, and so not in waiting for a sibling, a budget or the user.
    pub seconds: f64,
    pub problem: Option<Problem>,
    #[serde(skip)]
    pub stream: Stream,
}

impl Contender {
    pub fn read(project: &Project, id: &StreamId) -> Result<Self> {
        let records = project.journal()?.records_after(0, Some(id))?;
        let mut stream = Stream::new(id.clone());
        for record in &records {
            stream.apply(record);
        }
        let mut run = stream.run_summary().ok_or_else(|| Problem::unforeseen(format_args!("{id} is no run")))?;
        if project.daemon().pid().is_none() {
            run.lose_supervisor();
        }
        let decisions = || stream.changes.iter().filter_map(|change| stream.decisions.get(change.name()));
        Ok(Self {
            name: if let [only] = &run.changes[..] { only.clone() } else { ChangeName::new(id) },
            configuration: stream.sibling().map(|it| it.variant.clone()),
            checks: decisions().flat_map(|recorded| recorded.evidence.checks.clone()).collect(),
            trials: decisions().flat_map(|recorded| recorded.evidence.trials.clone()).collect(),
            reviews: decisions().flat_map(|recorded| recorded.evidence.reviews.clone()).collect(),
            attempts: stream.changes.iter().map(Change::attempts).sum(),
            seconds: working_millis(&records) as f64 / 1000.0,
            problem: stream.changes.iter().rev().filter(|it| !it.removed).find_map(Change::problem).cloned(),
            run,
            stream,
        })
    }

    /// Whether the machine, a login or a provider stopped it, and not its own work.
    pub fn is_broken(&self) -> bool {
        let is_outage = |change: &Change| {
            let latest = change.sessions.iter().filter_map(|session| change.latest_session_of(&session.start.role));
            latest
                .filter_map(|session| session.ending.as_ref())
                .any(|ending| ending.how.is_transient() || ending.how == How::UsageLimit)
        };
        self.stream.changes.iter().filter(|change| !change.removed).any(|change| match change.phase {
            Phase::Halted(Halt::Broken(_)) => true,
            Phase::Halted(Halt::Failed(_)) => is_outage(change),
            _ => false,
        })
    }
}

fn working_millis(records: &[Record]) -> u64 {
    let mut millis = 0;
    let mut last_heard = HashMap::new();
    for Record { at, event, .. } in records {
        match (event, event.session()) {
            (Event::CheckFinished(result), _) => millis += result.millis,
            // After a crash, the end is recorded only by the next supervisor.
            (Event::SessionEnded { ending, session, .. }, _) if ending.how == How::Stopped => {
                last_heard.remove(session);
            }
            (Event::VerdictGiven(_), _) | (_, None) => {}
            (_, Some(session)) => {
                let since = last_heard.insert(session, at).unwrap_or(at);
                millis += (at.as_millisecond() - since.as_millisecond()).max(0) as u64;
            }
        }
    }
    millis
}
