//! What a change is doing just now.

use jiff::Timestamp;

use crate::journal::Transcript;
use crate::model::{ChangeName, ChangeState, ChangeSummary, Part, RunSummary, Work};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Absent for what the journal does not announce, such as installing dependencies.
    pub work: Option<Work>,
    pub label: String,
    pub since: Timestamp,
    /// Where its output goes. All but sessions share one.
    pub transcript: String,
}

impl Step {
    /// Those of `change` that are under way, oldest first.
    pub fn all_of(change: &ChangeSummary, run: Option<&RunSummary>) -> Vec<Self> {
        let step = |work: Option<Work>, since| {
            let label = match &work {
                Some(Work::Check { name }) => text::inline(name),
                Some(Work::BaseCheck { name }) => text::inline(&format!("preflight: {name} on {}", change.target)),
                Some(Work::Session { role, .. }) => text::inline(role.as_str()),
                Some(Work::Setup) => "setting up the worktree".to_owned(),
                None => "getting ready".to_owned(),
            };
            let transcript = match &work {
                Some(Work::Session { session, .. }) => session.to_string(),
                _ => Transcript::name_for_checks(&change.name),
            };
            Self { work, label, since, transcript }
        };
        let only_schedules = change.part == Part::Lead && run.is_some_and(|run| !run.changes.is_empty());
        let is_starting = change.state == ChangeState::Running && change.attempts == 0 && !only_schedules;
        match &change.running[..] {
            [] if is_starting => vec![step(None, change.updated_at)],
            _ if !change.state.is_working() => Vec::new(),
            running => running.iter().map(|it| step(Some(it.work.clone()), it.started_at)).collect(),
        }
    }

    pub fn is_session(&self) -> bool {
        matches!(self.work, Some(Work::Session { .. }))
    }

    /// How long it has taken so far.
    pub fn time(&self, now: Timestamp) -> String {
        super::span(now.as_second() - self.since.as_second())
    }
}

/// The changes in the merge queue of `target`, from the front.
pub fn queue_for(target: &str, changes: &[ChangeSummary]) -> Vec<ChangeName> {
    let is_in_it = |it: &&ChangeSummary| it.in_queue_since.is_some() && it.part != Part::Member && it.target == target;
    let mut queue: Vec<_> = changes.iter().filter(is_in_it).collect();
    queue.sort_by_key(|change| change.in_queue_since);
    queue.into_iter().map(|change| change.name.clone()).collect()
}
