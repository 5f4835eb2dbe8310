//! Every run and change, from the journal's summaries.

use serde::Serialize;

use crate::Result;
use crate::model::{ChangeState, ChangeSummary, RunState, RunSummary};
use crate::project::Project;

#[derive(Serialize)]
pub struct Overview {
    pub supervisor: Option<Supervisor>,
    pub runs: Vec<RunSummary>,
    pub changes: Vec<ChangeSummary>,
    pub questions: Vec<Question>,
}

#[derive(Serialize)]
pub struct Supervisor {
    pub pid: i32,
}

/// Something that a waiting run asks of the user.
#[derive(Serialize)]
pub struct Question {
    pub id: String,
    pub text: String,
}

impl Overview {
    pub fn of(project: &Project) -> Result<Self> {
        let journal = project.journal()?;
        let (mut runs, mut changes) = (journal.runs()?, journal.changes()?);
        let supervisor = project.daemon().pid().map(|pid| Supervisor { pid });
        if supervisor.is_none() {
            // It died before it could say so.
            runs.iter_mut()
                .filter(|run| run.state == RunState::Running)
                .for_each(|run| run.state = RunState::Interrupted);
            changes.iter_mut().filter(|it| it.state.is_working()).for_each(|it| it.state = ChangeState::Interrupted);
        }
        let question = |change: &ChangeSummary| {
            let problem = change.problem.as_ref().filter(|_| change.state == ChangeState::Waiting)?;
            Some(Question { id: change.name.to_string(), text: problem.to_string() })
        };
        Ok(Self { supervisor, questions: changes.iter().filter_map(question).collect(), runs, changes })
    }
}
