//! Runs and changes, from the journal's summaries.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use serde::Serialize;
use strum::VariantArray;

use super::Tone;
use crate::journal::{Journal, Listed};
use crate::model::{ChangeState, ChangeSummary, Outdated, Part, Question, RunSummary};
use crate::project::Project;
use crate::{Result, text};

/// How many finished runs and hand-made changes are listed, unless all are asked for.
const LATEST: u32 = 20;

/// A change's state as `status` shows it.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum ListedState {
    #[strum(transparent)]
    Recorded(ChangeState),
    #[strum(transparent)]
    Outdated(Outdated),
}

impl ListedState {
    pub fn of(change: &ChangeSummary) -> Self {
        change.outdated.map_or(Self::Recorded(change.state), Self::Outdated)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let recorded = ChangeState::VARIANTS.iter().copied().map(Self::Recorded);
        recorded.chain([Outdated::Stale, Outdated::Conflict].map(Self::Outdated))
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Recorded(state) => Tone::of_state(state),
            Self::Outdated(Outdated::Stale) => Tone::Attention,
            Self::Outdated(Outdated::Conflict) => Tone::Bad,
        }
    }

    /// Whether such changes drop out of the usual listing in time.
    pub fn is_final(self) -> bool {
        use ChangeState::*;
        matches!(self, Self::Recorded(Landed | Overridden | Done | Cancelled))
    }
}

#[derive(Serialize)]
pub struct Overview {
    pub supervisor: Option<Supervisor>,
    pub runs: Vec<RunSummary>,
    pub changes: Vec<ChangeSummary>,
    pub questions: Vec<Question>,
    /// Runs that have work of their own, as they would be listed if they were changes.
    #[serde(skip)]
    pub leads: Vec<ChangeSummary>,
    /// How many finished runs and hand-made changes are left out.
    #[serde(skip)]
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

    /// Finds out which accepted changes and runs their targets have left behind.
    pub fn with_outdated(mut self, project: &Project) -> Result<Self> {
        let count = self.leads.len();
        self.leads.append(&mut self.changes);
        project.find_outdated(&mut self.leads)?;
        let heads = self.leads.iter().filter(|it| it.part != Part::Member);
        let outdated: HashMap<_, _> = heads.filter_map(|it| it.run.clone().zip(it.outdated)).collect();
        for run in &mut self.runs {
            run.outdated = outdated.get(&run.id).copied();
        }
        self.changes = self.leads.split_off(count);
        Ok(self)
    }

    /// Keeps the changes that are in one of `states`, with their runs and questions.
    pub fn keep_only(&mut self, states: &[ListedState]) {
        for listed in [&mut self.leads, &mut self.changes] {
            listed.retain(|change| states.contains(&ListedState::of(change)));
        }
        let kept = || self.leads.iter().chain(&self.changes);
        let runs: HashSet<_> = kept().flat_map(|change| &change.run).collect();
        self.runs.retain(|run| runs.contains(&run.id));
        self.questions.retain(|question| kept().any(|change| change.questions.contains(question)));
    }

    fn read(project: &Project, journal: &Journal, finished: u32) -> Result<Self> {
        let (mut runs, mut changes, older) = journal.at_one_moment(|| journal.current(finished))?;
        // The journal's word stands where git cannot be asked.
        let mut corrected_changes = HashMap::new();
        let mut corrected_runs = HashMap::new();
        for id in project.doubtful_streams(&changes).unwrap_or_default() {
            let Ok(stream) = project.stream_as_git_says(&id) else { continue };
            let listed = stream.changes.iter().filter(|change| !change.removed);
            corrected_changes.extend(listed.map(|change| (change.name().clone(), stream.change_summary(change))));
            corrected_runs.extend(stream.run_summary().map(|run| (id, run)));
        }
        changes = changes.into_iter().map(|it| corrected_changes.remove(&it.name).unwrap_or(it)).collect();
        runs = runs.into_iter().map(|it| corrected_runs.remove(&it.id).unwrap_or(it)).collect();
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
                change.in_queue_since = None;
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
            let Self { supervisor, runs, changes, questions, .. } =
                Self::read(project, &journal, LATEST)?.with_outdated(project)?;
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
