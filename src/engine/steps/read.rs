//! A reader's session, and what its document leads to.

use super::session::Consequences;
use crate::Result;
use crate::agents::answers::{self, Choice, Choices, Owner};
use crate::checks::Installing;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::session::{Mode, SessionSpec};
use crate::workflow::{self, planning};

const MOST_PLANNED_CHANGES: usize = 20;
const MOST_EXTRA_ROLES: usize = 3;
const MOST_CRITERIA: usize = 10;
const MOST_QUESTIONS: usize = 10;
pub const LONGEST_DOCUMENT: usize = 48 << 10;

/// The user's uncommitted work can go into only one change.
pub fn most_planned_changes(lead: &Change) -> usize {
    if lead.spec.seed.is_some() { 1 } else { MOST_PLANNED_CHANGES }
}

/// On a line of its own, this sends the document that a report is about back to its author.
const REVISE: &str = "<revise/>";

/// Every `auto` run has its choices weighed, so for one change that must cost little, unless the user says otherwise.
fn with_effort_for(role: &Role, change: &Change) -> Role {
    let is_one_change = change.planning.plan.as_ref().is_some_and(|plan| plan.changes.len() == 1);
    let is_brief = role.yields == Yields::Choices && is_one_change;
    Role { effort: role.effort.clone().or(is_brief.then(|| "low".to_owned())), ..role.clone() }
}

impl ClaimedChange {
    pub fn read(&self, survey: &Survey, run: &Run, role: &Role) -> Result<()> {
        let Some(role) = &self.role_or_park(&survey.change, role)? else { return Ok(()) };
        let base = if survey.change.spec.kind == ChangeKind::Lead { &survey.tip } else { &survey.change.base };
        // Weighing choices takes no running of the project, and proposing commands is for one whose own do not work.
        let needs_none = role.yields == Yields::Choices || run.proposes_commands;
        let installing = if needs_none { Installing::Nothing } else { Installing::OnlyTheTargets };
        let commit = survey.change.spec.seed.as_ref().unwrap_or(base);
        let prepared = self.target(survey).checkout_for_reading(commit, base, installing)?;
        let checkout = &prepared.checkout;
        let role = &with_effort_for(role, &survey.change);
        let session_spec = SessionSpec {
            role,
            attempt: 1 + survey
                .change
                .sessions
                .iter()
                .filter(|it| it.start.role == role.name && it.ended(How::Malformed))
                .count() as u32,
            mode: Mode::Headless,
            system: format!("{}{}", role.prompt, self.instructions(role, &survey.tip)?),
            prompt: self.prompter(survey, &checkout.dirs)?.reading(run, role, prepared.dependencies)?,
            resume: None,
            open_findings: Vec::new(),
        };
        self.run_session(survey, &checkout.dirs, session_spec, |_, answer| {
            let Some(answer) = answer else { return Ok(Ok(Vec::new())) };
            if answer.trim().is_empty() || answer.len() > LONGEST_DOCUMENT {
                return Ok(Err("its answer was empty, or longer than 48 KiB".to_owned()));
            }
            let document = self.project.blobs().put(answer)?;
            let consequences = match role.yields {
                Yields::Text => {
                    let asks = answer.lines().any(|line| line.trim().trim_matches('`') == REVISE);
                    let reviser = workflow::reviser_for(run, &survey.change, &role.name).filter(|_| asks);
                    Ok(Vec::from_iter(reviser.map(|role| Event::RevisionAsked { role: role.clone() })))
                }
                Yields::Plan => self.consider_plan(survey, run, answer)?,
                Yields::Choices => self.consider_choices(&survey.change, role, answer)?,
            };
            Ok(consequences.map(|events| {
                [Event::DocumentWritten { role: role.name.clone(), document }].into_iter().chain(events).collect()
            }))
        })
    }

    fn consider_plan(&self, survey: &Survey, run: &Run, answer: &str) -> Result<Consequences> {
        let mut plan: Plan = match answers::parse(answer) {
            Ok(plan) => plan,
            Err(fault) => return Ok(Err(fault)),
        };
        if run.proposes_commands {
            return self.consider_commands(survey, plan);
        }
        let mut faults =
            planning::faults(run, &plan, most_planned_changes(&survey.change), crate::secrets::would_garble);
        let writes = |change| planning::steps_of(run, &plan, change).is_ok_and(|steps| planning::writes(&steps));
        let needs_commands = survey.config.policy.checks.is_none() && plan.changes.iter().any(writes);
        if needs_commands && plan.commands.is_none() {
            faults.push("the project has no checks, so it must propose `commands`".to_owned());
        }
        plan.commands.take_if(|_| !needs_commands);
        let unowned = plan.changes.iter().filter(|change| change.owns.patterns().is_empty() && plan.changes.len() > 1);
        faults.extend(unowned.map(|change| format!("`{}` owns no paths", change.name)));
        let is_costly =
            |change: &PlannedChange| change.with.len() > MOST_EXTRA_ROLES || change.criteria.len() > MOST_CRITERIA;
        if plan.roles.len() > MOST_EXTRA_ROLES || plan.changes.iter().any(is_costly) {
            faults.push(format!("it may define {MOST_EXTRA_ROLES} roles, and a change may add {MOST_EXTRA_ROLES} and have {MOST_CRITERIA} criteria"));
        }
        if !faults.is_empty() {
            return Ok(Err(faults.join("; ")));
        }
        let mut useless = self.check_runner(survey).useless_criteria(&plan)?;
        // With commands that the project has yet to get, nothing can start.
        useless.retain(|it| plan.commands.is_none() || it.has_started);
        let is_first_try =
            survey.change.sessions.iter().filter_map(|it| it.ending.as_ref()).all(|it| !it.how.is_fault());
        if is_first_try && !useless.is_empty() {
            return Ok(Err(useless.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")));
        }
        for change in &mut plan.changes {
            let is_useless = |run: &String| useless.iter().any(|it| it.change == change.name && it.run == *run);
            change.criteria.retain(|it| !matches!(it, Criterion::Command { run, .. } if is_useless(run)));
        }
        plan.task.clone_from(&survey.change.spec.task);
        let notices = useless.iter().map(|it| Event::Notice { text: format!("a criterion is dropped: {it}") });
        Ok(Ok(notices.chain([Event::PlanAccepted(plan)]).collect()))
    }

    fn consider_choices(&self, change: &Change, role: &Role, answer: &str) -> Result<Consequences> {
        let mut choices = match answers::parse(answer) {
            Ok(Choices { choices }) => choices,
            Err(fault) => return Ok(Err(fault)),
        };
        choices.retain(|choice| choice.owner == Owner::User);
        let question = |choice: &Choice| {
            choice.question.clone().filter(|it| !it.trim().is_empty()).unwrap_or(choice.choice.clone())
        };
        if let Some(request) = &change.inbox.path_request {
            return Ok(Ok(vec![match choices.first() {
                None => Event::PathsGranted { paths: request.paths.clone() },
                Some(choice) => self.ask_for_paths(change, &role.name, request, &question(choice))?,
            }]));
        }
        let is_planned = |name: &ChangeName| {
            change.planning.plan.as_ref().is_none_or(|plan| plan.changes.iter().any(|it| it.name == *name))
        };
        if let Some(name) = choices.iter().flat_map(|choice| &choice.changes).find(|name| !is_planned(name)) {
            return Ok(Err(format!("the plan has no change `{name}`")));
        }
        if choices.len() > MOST_QUESTIONS || choices.iter().any(|choice| question(choice).trim().is_empty()) {
            return Ok(Err(format!("it had an empty question, or more than {MOST_QUESTIONS}")));
        }
        let ask = |choice: &Choice| {
            let asked = self.recorder().question(change, &role.name, question(choice), choice.options.clone())?;
            Ok(Event::Asked(Question { changes: choice.changes.clone(), ..asked }))
        };
        choices.iter().map(ask).collect::<Result<_>>().map(Ok)
    }

    pub fn ask_for_paths(
        &self,
        change: &Change,
        asker: &RoleName,
        request: &PathRequest,
        remark: &str,
    ) -> Result<Event> {
        let name = change.name();
        let paths = request.paths.patterns().join(", ");
        let text = format!("May {name} also change {paths}? Its writer says: {} {remark}", request.reason);
        let question =
            self.recorder().question(change, asker, text, [Question::YES, Question::NO].map(str::to_owned).into())?;
        Ok(Event::Asked(Question { grants: Some(request.paths.clone()), ..question }))
    }
}
