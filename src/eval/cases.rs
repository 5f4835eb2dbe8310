//! Running the cases, each as an ordinary run with a supervisor of its own.
//!
//! They run one at a time, each with what the others have left of the budget. So the whole overshoots by no more than
//! one run does, and no case's time depends on its neighbours.

use std::collections::BTreeMap;

use super::bundle::{self, LIMITS, Slot};
use super::task::Scorer;
use super::{Bundle, Case, Manifest, Outcome, Summary};
use crate::config::{Config, UserFiles};
use crate::daemon::{self, requests};
use crate::model::*;
use crate::os::Env;
use crate::project::Project;
use crate::request::roles::assign_agent;
use crate::request::{ChangeRequest, Lineup, Origin, RunOptions, Variant};
use crate::view::{Contender, Report};
use crate::{Problem, Result, refuse, text, workflow};

const REPOSITORY: &str = "repository";
const PLANNING_ROUTE: &str = "auto";

/// Whoever shows an eval's progress.
pub trait Audience {
    /// `case` is the `number`th of `all`.
    fn begin(&mut self, case: &Case, number: usize, all: usize);
    /// Something has begun that may take long, and that no journal tells of.
    fn busy(&mut self, with: &str);
    /// Returns when nothing more is being done for the run.
    fn follow(&mut self, project: &Project, run: &StreamId, seen: i64) -> Result<()>;
    fn end(&mut self, case: &Case);
}

/// Refuses a mistyped or logged-out agent once, and not in every case. Gives the user's own limits.
pub fn check_lineup(env: &Env, lineup: &Lineup, route: &str) -> Result<Limits> {
    let user = UserFiles::read(&env.config_dir())?;
    let mut limits = Limits::default();
    for variant in &lineup.variants {
        let mut config = Config::layered(None, &user, variant.profile.as_deref(), Vec::new())?;
        let usual = Variant::usual_roles(&config, route)?;
        for role in variant.apply(&mut config, &usual)?.iter().chain(&usual) {
            assign_agent(role, &config, env)?;
        }
        limits = config.policy.limits;
    }
    Ok(limits)
}

impl Bundle {
    /// Runs and scores whatever has no score yet, as far as the budget goes.
    pub fn run(&self, manifest: &Manifest, audience: &mut impl Audience) -> Result<Summary> {
        let mut slots = self.slots(manifest)?;
        // One that an earlier command left at work has spent more than its record says.
        for slot in &mut slots {
            let project = self.project_at(&slot.dir.join(REPOSITORY));
            match project.journal()?.latest_run()? {
                Some(run) if !slot.case.has_answer => {
                    let settled = self.settle(slot, &project, &run.id, project.journal()?.head()?, audience);
                    slot.conclude(settled.map(|()| slot.case.outcome.clone()))?;
                }
                _ => self.discard(&project.root)?,
            }
        }
        self.go_through(manifest, slots, audience, true)
    }

    /// Scores every answer anew, from the bundle alone. No agent runs.
    pub fn rescore(&self, manifest: &Manifest, audience: &mut impl Audience) -> Result<Summary> {
        self.go_through(manifest, self.slots(manifest)?, audience, false)
    }

    fn go_through(
        &self,
        manifest: &Manifest,
        mut slots: Vec<Slot>,
        audience: &mut impl Audience,
        may_spend: bool,
    ) -> Result<Summary> {
        let all = slots.len();
        let mut vetted = BTreeMap::new();
        for at in 0..all {
            let spent = slots.iter().map(|slot| slot.case.charged_usd).fold(0.0, add_usd);
            let slot = &mut slots[at];
            let left = add_usd(manifest.budget.usd.get(), -spent);
            // A run's budget is its total.
            let total = Usd::try_from(add_usd(left, slot.case.charged_usd)).ok().filter(|_| left > 0.0 && may_spend);
            let budget = total.filter(|_| !slot.case.has_answer).map(|usd| Budget { usd, ..manifest.budget });
            let has_score = slot.case.outcome.score().is_some();
            if (has_score && may_spend) || (budget.is_none() && !slot.case.has_answer) {
                continue;
            }
            audience.begin(&slot.case, at + 1, all);
            let vetting = vetted.entry(slot.task.id.clone()).or_insert_with(|| {
                audience.busy("trying the scorer on known answers");
                self.vet(manifest, slot.task)
            });
            let outcome = vetting.clone().and_then(|()| {
                budget.map_or(Ok(()), |budget| self.play(manifest, slot, budget, audience))?;
                audience.busy("scoring");
                if slot.case.has_answer { self.score(manifest, slot) } else { Ok(slot.case.outcome.clone()) }
            });
            if let Some(Problem { cause, .. }) = outcome.as_ref().err().filter(|_| has_score) {
                let task = text::inert(&slot.task.id);
                refuse!(
                    "{task} cannot be scored here: {cause}",
                    "Its scores stand. `supervisor eval SUITE --selftest` shows what its tests lack."
                );
            }
            slot.conclude(outcome)?;
            audience.end(&slot.case);
        }
        self.write_predictions(&slots)?;
        let summary = Summary::of(self, manifest, slots.into_iter().map(|slot| slot.case).collect());
        bundle::write_json(&self.dir.join("report.json"), &summary).map(|()| summary)
    }

    fn play(&self, manifest: &Manifest, slot: &mut Slot, budget: Budget, audience: &mut impl Audience) -> Result<()> {
        audience.busy("starting");
        let project = self.project_at(&slot.dir.join(REPOSITORY));
        let journal = project.journal()?;
        let run = project.journal()?.latest_run()?;
        let seen = journal.head()?;
        let id = match run {
            Some(RunSummary { id, .. }) => {
                self.hide_from(manifest, &project)?;
                if journal.stream(&id)?.run.is_some_and(|run| run.budget.usd != budget.usd) {
                    daemon::call(&project, requests::Budget { run: id.to_string(), usd: budget.usd })?;
                }
                daemon::call(&project, requests::Resume { run: id.to_string() })?
            }
            None => {
                self.fresh_project(manifest, slot.task, &project.root, None)?;
                if project.config(&project.checked_out_target()?)?.policy.checks.is_none() {
                    refuse!(
                        "the base names no checks and shows none, so the gate would accept nothing",
                        "Give it a supervisor.toml, or name one with --policy, and start anew with another --output."
                    );
                }
                let plan_only = matches!(slot.task.scorer, Scorer::Plan(_));
                let route = Some(if plan_only { PLANNING_ROUTE } else { &manifest.route }.to_owned());
                let variant = slot.case.configuration.clone();
                let order = ChangeRequest::by_hand(&project, None, slot.task.request.clone(), Origin::default())?
                    .into_run(&project, RunOptions { route, plan_only, variant, ..RunOptions::default() })?
                    .with_budget(budget);
                daemon::call(&project, requests::Open { order: Box::new(order) })?.0
            }
        };
        self.settle(slot, &project, &id, seen, audience)
    }

    /// Waits for the run, and takes its answer if it has come to an end of its own making.
    fn settle(
        &self,
        slot: &mut Slot,
        project: &Project,
        id: &StreamId,
        seen: i64,
        audience: &mut impl Audience,
    ) -> Result<()> {
        // If the supervisor dies meanwhile, the journal still says how far the run got.
        let followed = project.daemon().pid().map_or(Ok(()), |_| audience.follow(project, id, seen));
        bundle::stop(project)?;
        let contender = Contender::read(project, id)?;
        let Contender { run, stream, problem, .. } = &contender;
        let case = &mut slot.case;
        case.attempts = contender.attempts;
        case.seconds = contender.seconds;
        case.cost = run.cost;
        case.charged_usd = run.budget.map_or(0.0, |budget| budget.used_usd);
        case.ending = problem.as_ref().map(|problem| text::headline(&problem.cause, 300));
        let lines = stream.sessions().flat_map(|session| &session.spending.lines);
        case.reported_models = lines.filter_map(|line| line.model.clone()).collect();
        case.settings = settings(stream, &project.config(&project.checked_out_target()?)?.policy);
        followed.or_else(|problem| if problem.is_lack_of_space() { Err(problem) } else { Ok(()) })?;

        case.outcome = Outcome::Pending;
        let is_used_up = workflow::budget::used_up(&SharedBudget { own: stream, all: vec![stream] }).is_some();
        match (run.state, problem) {
            (_, Some(problem)) if contender.is_broken() => return Err(problem.clone()),
            (RunState::Waiting, _) if is_used_up => return Ok(()),
            // Nobody is there to answer a question or to approve, so that is as far as it gets.
            (RunState::Accepted | RunState::Failed | RunState::Waiting | RunState::Cancelled, _) => {}
            (state, _) => return Err(Problem::unforeseen(format_args!("the run was {state}"))),
        }
        match slot.task.scorer {
            Scorer::Plan(_) => bundle::write_json(
                &slot.dir.join(bundle::PLAN),
                &stream.lead().and_then(|lead| lead.planning.plan.as_ref()),
            )?,
            Scorer::Tests(_) => {
                let has_files = stream.changes.iter().any(|change| change.workspace.has_worktree);
                let patch = has_files.then(|| project.patch(project.journal()?.change(id.as_str())?.1, true));
                let files = patch.transpose()?.into_iter().flat_map(|patch| patch.files);
                bundle::write(&slot.dir.join(bundle::PATCH), &files.flat_map(|file| file.text).collect::<Vec<_>>())?;
                case.accepted = Some(run.state == RunState::Accepted);
            }
        }
        let records = project.journal()?.records_after(0, Some(id))?;
        let report = Report::compile(stream, &records, &project.blobs(), &self.env.home())?;
        bundle::write(&slot.dir.join("report.md"), report.markdown().as_bytes())?;
        case.has_answer = true;
        slot.save().and_then(|()| self.discard(&project.root))
    }
}

impl Slot<'_> {
    /// A full disk would spoil every later case too, and so ends the eval.
    fn conclude(&mut self, outcome: Result<Outcome>) -> Result<()> {
        self.case.outcome = match outcome {
            Err(problem) if problem.is_lack_of_space() => return Err(problem),
            outcome => outcome.unwrap_or_else(|problem| Outcome::Error(text::excerpt(&problem.to_string(), 2000))),
        };
        self.save()
    }
}

/// What a run pinned for the roles that it could use, and the limits that it ran under.
fn settings(stream: &Stream, policy: &Policy) -> BTreeMap<String, String> {
    let short = |value: serde_json::Value| format!("{:.12}", Hash::of(value.to_string()));
    let mut settings = BTreeMap::from([
        ("sandbox".to_owned(), policy.sandbox.to_string()),
        (LIMITS.to_owned(), short(serde_json::json!([policy.limits.attempts, policy.limits.session]))),
    ]);
    let Some(run) = &stream.run else { return settings };
    for role in run.roles.iter().filter(|role| !run.plan_only || role.yields == Yields::Plan) {
        // Two names for one program that differ only in their model are one difference.
        let agent = Agent { model: None, fallback: None, ..role.agent.clone() };
        let stood_in = stream.sessions().find(|it| it.start.role == role.name && it.start.agent != role.agent_name);
        let values = [
            ("agent", Some(format!("{} {}", agent.kind, short(serde_json::json!(agent))))),
            ("model", role.agent.model.clone()),
            ("effort", role.effort.clone()),
            ("prompt", Some(format!("{:.12}", role.prompt_sha256))),
            ("rights", Some(short(serde_json::json!([role.tools, role.web, role.mcp, role.writes])))),
            ("fallback", stood_in.map(|session| session.start.agent.clone())),
        ];
        settings.extend(values.map(|(what, value)| (format!("{} {what}", role.name), value.unwrap_or_default())));
    }
    settings
}
