//! Opening the changes of a run's plan.

use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::workflow::planning;
use crate::{Problem, Result, text};

impl ClaimedChange {
    /// The names of the user's own plan were checked to be free; a planner's are made so.
    pub fn open_plan(&self, run: &Run, policy: &Policy) -> Result<()> {
        let proposal = self.proposal(policy)?;
        let mut store = self.engine.store.lock();
        let lead = store.change(&self.claim.stream, &self.name)?.clone();
        let plan = lead.planning.plan.as_ref().ok_or_else(|| Problem::unforeseen("the run has no plan"))?;
        let is_planners = !lead.spec.steps.is_empty();
        let is_only = plan.changes.len() == 1;
        let mut names: Vec<(&ChangeName, ChangeName)> = Vec::new();
        let mut events = Vec::new();
        for change in plan.in_order().unwrap_or_default() {
            // A planner's one change is the user's request, so it keeps their name, words and scope.
            let is_request = is_planners && is_only;
            let wanted = if is_request {
                run.name.clone().unwrap_or(ChangeName::for_task(&lead.spec.task))
            } else {
                change.name.clone()
            };
            let is_free =
                |it: &str| names.iter().all(|taken| taken.1.as_str() != it) && store.is_free(&ChangeName::new(it));
            let name = ChangeName::new(text::first_free(wanted.as_str(), is_free));
            let (worktree, private) = store.place_for(&self.project, &name);
            let mut spec = ChangeSpec {
                name: name.clone(),
                task: if is_request { lead.spec.task.clone() } else { change.task.clone() },
                owns: if is_request { Globs::default() } else { change.owns.clone() },
                worktree,
                private,
                kind: if is_only { ChangeKind::Only } else { ChangeKind::Member },
                confines: lead.spec.owns.clone(),
                after: names
                    .iter()
                    .filter(|(planned, _)| change.after.contains(planned))
                    .map(|it| it.1.clone())
                    .collect(),
                criteria: change.criteria.clone(),
                assumptions: [&plan.assumptions[..], &change.assumptions].concat(),
                ..lead.spec.clone()
            };
            spec.follow(&planning::steps_of(run, plan, change).map_err(Problem::unforeseen)?);
            let has_statements = spec.criteria.iter().any(|criterion| matches!(criterion, Criterion::Statement(_)));
            if has_statements && spec.reviewers.is_empty() && policy.reviewers.is_empty() {
                spec.reviewers.push(RoleName::new(crate::config::DEFAULT_REVIEWER));
            }
            let mut own = vec![Event::ChangeOpened(Box::new(spec)), Event::Halted(Halt::Pending)];
            let depends_on =
                |question: &Question| question.changes.is_empty() || question.changes.contains(&change.name);
            own.extend(lead.open_questions().filter(|it| depends_on(it)).chain(&proposal).cloned().map(Event::Asked));
            own.extend(lead.evidence.waivers.iter().cloned().map(Event::Waived));
            events.extend(own.into_iter().map(|event| (Some(name.clone()), event)));
            names.push((&change.name, name));
        }
        events.push((Some(self.name.clone()), Event::PlanOpened));
        store.append(&self.claim.stream, events)
    }

    /// The question that puts a plan's commands to the user, if the project has none of its own.
    fn proposal(&self, policy: &Policy) -> Result<Option<Question>> {
        let lead = self.change()?;
        let Some(commands) =
            lead.planning.plan.as_ref().and_then(|it| it.commands.clone()).filter(|_| policy.checks.is_none())
        else {
            return Ok(None);
        };
        self.ask_about(&lead, commands).map(Some)
    }
}
