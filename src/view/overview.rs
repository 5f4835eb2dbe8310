//! Runs and changes, from the journal's summaries.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use serde::Serialize;

use crate::journal::{Journal, Listed};
use crate::model::{ChangeState, ChangeSummary, Part, Question, RunSummary};
use crate::project::Project;
use crate::{Result, text};

/// How many finished runs and hand-made changes are listed, unless all are asked for.
const LATEST: u32 = 20;

pub struct Overview {
    pub supervisor: Option<Supervisor>,
    pub runs: Vec<RunSummary>,
    pub changes: Vec<ChangeSummary>,
    pub questions: Vec<Question>,
    /// Runs that have work of their own, as they would be listed if they were changes.
    pub leads: Vec<ChangeSummary>,
    /// How many finished runs and hand-made changes are left out.
    pub older: usize,
}

#[derive(Serialize)]
pub struct Supervisor {
    pub pid: i32,
}

impl Overview {
    /// What is open, with what finished last or else with `all` that did.
    pub fn of(project: &Project, all: bool) -> Result<Self> {
        Self::read(project, &project.journal()?, if all { u32::MAX } else { LATEST })
    }

    fn read(project: &Project, journal: &Journal, finished: u32) -> Result<Self> {
        let (mut runs, mut changes, older) = journal.at_one_moment(|| journal.current(finished))?;
        // The journal's word stands where git cannot be asked.
        for id in project.doubtful_streams(&changes).unwrap_or_default() {
            let Ok(stream) = project.stream_as_git_says(&id) else { continue };
            for summary in &mut changes {
                if let Some(change) = stream.change(&summary.name).filter(|change| !change.removed) {
                    *summary = stream.change_summary(change);
                }
            }
            if let Some((listed, now)) = runs.iter_mut().find(|run| run.id == id).zip(stream.run_summary()) {
                *listed = now;
            }
        }
        Ok(Self { older, ..Self::from_summaries(runs, changes, project.daemon().pid()) })
    }

    fn from_summaries(mut runs: Vec<RunSummary>, mut changes: Vec<ChangeSummary>, pid: Option<i32>) -> Self {
        let supervisor = pid.map(|pid| Supervisor { pid });
        if supervisor.is_none() {
            // It died before it could say so.
            runs.iter_mut().for_each(RunSummary::lose_supervisor);
            for change in changes.iter_mut().filter(|change| change.state.is_working() || change.is_in_targets_queue())
            {
                change.state = ChangeState::Interrupted;
                change.parked_until = None;
                change.running.clear();
            }
        }
        let mut questions: Vec<_> = changes.iter().flat_map(|change| change.questions.clone()).collect();
        questions.sort_by_key(|question| (question.id.as_str().len(), question.id.clone()));
        questions.dedup_by_key(|question| question.id.clone());
        let (leads, changes) = Self::leads_and_changes(changes);
        Self { supervisor, runs, changes, questions, leads, older: 0 }
    }

    /// A lead that has handed over to its only change has nothing more to show, and is left out.
    pub fn leads_and_changes(all: Vec<ChangeSummary>) -> (Vec<ChangeSummary>, Vec<ChangeSummary>) {
        let (mut leads, changes): (Vec<_>, Vec<_>) = all.into_iter().partition(|change| change.part == Part::Lead);
        let handed_over: HashSet<_> = changes.iter().filter(|it| it.part == Part::Only).map(|it| &it.run).collect();
        leads.retain(|lead| lead.problem.is_some() || !handed_over.contains(&lead.run));
        (leads, changes)
    }

    /// Every run and change. Those that have finished are copied as they are stored, which takes no decoding.
    pub fn write_json(project: &Project, out: &mut impl Write) -> Result<()> {
        fn json(value: &impl Serialize) -> Result<String> {
            Ok(text::inert_json(&serde_json::to_string(value)?))
        }
        let journal = project.journal()?;
        let mut all = String::new();
        journal.at_one_moment(|| {
            let Self { supervisor, runs, changes, questions, .. } = Self::read(project, &journal, LATEST)?;
            let runs = runs.iter().map(|it| Ok((it.id.as_str(), json(it)?))).collect::<Result<HashMap<_, _>>>()?;
            let changes = changes.iter().map(|it| Ok((it.name.as_str(), json(it)?))).collect::<Result<_>>()?;
            all += &format!("{{\"supervisor\":{}", json(&supervisor)?);
            for (field, listed, open) in [("runs", Listed::Runs, runs), ("changes", Listed::Changes, changes)] {
                all += &format!(",\"{field}\":[");
                journal.each_summary(listed, |key, stored| {
                    all.extend([
                        if all.ends_with('[') { "" } else { "," },
                        open.get(key).map_or(stored, String::as_str),
                    ]);
                    Ok(())
                })?;
                all.push(']');
            }
            all += &format!(",\"questions\":{}}}\n", json(&questions)?);
            Ok(())
        })?;
        Ok(out.write_all(all.as_bytes())?)
    }
}
