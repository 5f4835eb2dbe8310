//! The state of one run, or of one hand-made change.

use std::collections::{HashMap, HashSet};

use super::*;

#[derive(Clone, Debug)]
pub struct Stream {
    pub id: StreamId,
    /// Absent for a hand-made change.
    pub run: Option<Run>,
    pub changes: Vec<Change>,
    /// The tokens that each response has had counted, so that none is counted twice.
    pub responses: HashMap<String, Tokens>,
    /// The most that a budget was charged at once.
    pub dearest_response: f64,
    /// The tool calls, and refusals of them, that are on record.
    pub calls: HashSet<String>,
    /// The latest for each change.
    pub decisions: HashMap<ChangeName, RecordedDecision>,
}

impl Stream {
    pub fn new(id: StreamId) -> Self {
        Self {
            id,
            run: None,
            changes: Vec::new(),
            responses: HashMap::new(),
            dearest_response: 0.0,
            calls: HashSet::new(),
            decisions: HashMap::new(),
        }
    }

    pub fn apply(&mut self, record: &Record) {
        let day = || jiff::tz::Offset::UTC.to_datetime(record.at).date();
        match &record.event {
            Event::RunStarted(run) => self.run = Some(run.clone()),
            Event::ChangeOpened(spec) => self.changes.push(Change::new(*spec.clone(), record.at)),
            Event::BudgetSet(budget) => {
                if let Some(run) = &mut self.run {
                    run.budget = *budget;
                }
            }
            // These overtake no decision, so the change's revision stays.
            Event::ToolCalled(call) => {
                self.calls.insert(call.call.clone());
                let change = self.changes.iter_mut().find(|it| Some(it.name()) == record.change.as_ref());
                if let Some(session) = change.and_then(|change| change.session_mut(&call.session)) {
                    session.has_used_tools = true;
                }
            }
            Event::Refused(refusal) => self.calls.extend(refusal.call.clone()),
            Event::Ruled(recorded) => {
                self.decisions.extend(record.change.clone().map(|name| (name, recorded.clone())));
                if let Some(change) = self.changes.iter_mut().find(|it| Some(it.name()) == record.change.as_ref()) {
                    change.apply(&record.event);
                }
            }
            Event::Used(usage) => {
                let counted = self.responses.entry(usage.response.clone()).or_default();
                *counted = counted.plus(usage.tokens);
                self.dearest_response = self.dearest_response.max(usage.charge);
                let change = self.changes.iter_mut().find(|it| Some(it.name()) == record.change.as_ref());
                if let Some(session) = change.and_then(|change| change.session_mut(&usage.session)) {
                    session.spend(usage, day());
                }
            }
            event => {
                if let (Event::PlanAccepted(plan), Some(run)) = (event, &mut self.run) {
                    run.adopt(&plan.roles);
                }
                match (event, &mut self.run) {
                    // It goes through a pull request from now on.
                    (Event::DestinationChosen(_), Some(run)) => run.land = false,
                    (Event::MergeAsked { is_wanted: false }, Some(Run { publish: Some(after), .. })) => {
                        *after = AfterPublishing::Follow;
                    }
                    _ => {}
                }
                if let Some(change) = self.changes.iter_mut().find(|it| Some(it.name()) == record.change.as_ref()) {
                    change.updated_at = record.at;
                    change.apply(event);
                    if let (Event::SessionStarted(_), Some(session)) = (event, change.sessions.last_mut()) {
                        session.spending.began = day();
                    }
                    change.revision = record.seq;
                }
            }
        }
    }

    pub fn lead(&self) -> Option<&Change> {
        self.changes.first().filter(|change| change.spec.kind == ChangeKind::Lead)
    }

    /// The changes that are to land.
    pub fn members(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.spec.kind != ChangeKind::Lead && !change.removed)
    }

    /// The session that the process begun by `start` is serving. An interactive one serves many turns.
    pub fn turn_of<'a>(&'a self, name: &ChangeName, start: &'a SessionStart) -> &'a SessionStart {
        let starts = self.change(name).into_iter().flat_map(|change| &change.sessions).map(|it| &it.start);
        starts.rev().find(|it| it.terminal.is_some() && it.terminal == start.terminal).unwrap_or(start)
    }

    pub fn change(&self, name: &ChangeName) -> Option<&Change> {
        self.changes.iter().find(|change| change.name() == name)
    }
}
