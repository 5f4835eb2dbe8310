//! Every run and change, from the journal's summaries.

use serde::Serialize;

use crate::Result;
use crate::model::{ChangeState, ChangeSummary, Part, Question, RunSummary};
use crate::project::Project;

#[derive(Serialize)]
pub struct Overview {
    pub supervisor: Option<Supervisor>,
    pub runs: Vec<RunSummary>,
    pub changes: Vec<ChangeSummary>,
    pub questions: Vec<Question>,
    /// Runs that have work of their own, as they would be listed if they were changes.
    #[serde(skip)]
    pub leads: Vec<ChangeSummary>,
}

#[derive(Serialize)]
pub struct Supervisor {
    pub pid: i32,
}

impl Overview {
    pub fn of(project: &Project) -> Result<Self> {
        let journal = project.journal()?;
        let (mut runs, mut changes) = (journal.runs()?, journal.changes()?);
        let supervisor = project.daemon().pid().map(|pid| Supervisor { pid });
        if supervisor.is_none() {
            // It died before it could say so.
            runs.iter_mut().for_each(RunSummary::lose_supervisor);
            for change in changes.iter_mut().filter(|change| change.state.is_working()) {
                (change.state, change.parked_until) = (ChangeState::Interrupted, None);
            }
        }
        let mut questions: Vec<_> = changes.iter().flat_map(|change| change.questions.clone()).collect();
        questions.sort_by_key(|question| (question.id.as_str().len(), question.id.clone()));
        questions.dedup_by_key(|question| question.id.clone());
        let (mut leads, changes): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.part == Part::Lead);
        // One that has handed over to its only change has nothing more to show.
        let has_only_change =
            |lead: &ChangeSummary| changes.iter().any(|it| it.run == lead.run && it.part == Part::Only);
        leads.retain(|lead| lead.problem.is_some() || !has_only_change(lead));
        Ok(Self { supervisor, runs, changes, questions, leads })
    }
}
