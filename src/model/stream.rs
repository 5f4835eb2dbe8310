//! The state of one run, or of one hand-made change.

use super::*;

#[derive(Clone, Debug)]
pub struct Stream {
    pub id: StreamId,
    /// Absent for a hand-made change.
    pub run: Option<Run>,
    pub changes: Vec<Change>,
}

impl Stream {
    pub fn new(id: StreamId) -> Self {
        Self { id, run: None, changes: Vec::new() }
    }

    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::RunStarted(run) => self.run = Some(run.clone()),
            Event::ChangeOpened(spec) => self.changes.push(Change::new(*spec.clone(), record.at)),
            event => {
                if let (Event::PlanAccepted(plan), Some(run)) = (event, &mut self.run) {
                    run.adopt(&plan.roles);
                }
                if let Some(change) = self.changes.iter_mut().find(|it| Some(it.name()) == record.change.as_ref()) {
                    change.apply(event);
                    (change.updated_at, change.revision) = (record.at, record.seq);
                }
            }
        }
    }

    pub fn lead(&self) -> Option<&Change> {
        self.changes.first().filter(|change| change.spec.part == Part::Lead)
    }

    /// The changes that are to land.
    pub fn members(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.spec.part != Part::Lead && !change.removed)
    }

    pub fn change(&self, name: &ChangeName) -> Option<&Change> {
        self.changes.iter().find(|change| change.name() == name)
    }
}
