//! Filling the templates in `prompts/`.

use std::collections::BTreeMap;

use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::read::{LONGEST_DOCUMENT, most_planned_changes};
use crate::agents::schemas::{self, Strictness};
use crate::checks::{Dependencies, account_of_failure};
use crate::engine::claimed::ClaimedChange;
use crate::gate::{self, EvidenceStatus};
use crate::journal::Blobs;
use crate::model::*;
use crate::project::Survey;
use crate::sandbox::SandboxDirs;
use crate::{Result, text, workflow};

/// Bytes of log for all failed checks together.
const ROOM_FOR_LOGS: usize = 24 << 10;
const MOST_REFUSALS: usize = 50;

/// The most of a plan's changes to list, and of an attached file to quote.
const MOST_SIBLINGS: usize = 50;
const LONGEST_QUOTED_FILE: usize = 16 << 10;

/// Writes the prompts for one change in one sandbox.
pub struct Prompter<'a> {
    survey: &'a Survey,
    blobs: Blobs,
    /// What every role is told: all that was asked, planned, written and decided.
    background: Value,
    is_last_writer: bool,
}

impl ClaimedChange {
    /// Also puts the run's attached files in the sandbox. Fails rather than leave anything out.
    pub fn prompter<'a>(&self, survey: &'a Survey, dirs: &SandboxDirs) -> Result<Prompter<'a>> {
        let change = &survey.change;
        let blobs = self.project.blobs();
        let run = self.run()?;
        let (lead, decisions) = {
            let mut store = self.engine.store.lock();
            let stream = store.stream(&self.claim.stream)?;
            let answered = stream
                .changes
                .iter()
                .flat_map(|it| &it.inbox.questions)
                .filter_map(|(it, answer)| Some((it, answer.as_ref()?)));
            let by_id: BTreeMap<_, _> =
                answered.map(|(it, answer)| (&it.id, json!({"question": it.text, "answer": answer}))).collect();
            (
                stream.lead().filter(|lead| lead.name() != change.name()).cloned(),
                by_id.into_values().collect::<Vec<_>>(),
            )
        };
        let mut context = Vec::new();
        for (name, hash) in run.iter().flat_map(|run| &run.context) {
            let path = format!("context/{name}");
            let bytes = blobs.bytes(hash)?;
            dirs.write(SandboxDirs::FILES, &path, &bytes)?;
            let text =
                str::from_utf8(&bytes).ok().filter(|text| text.len() <= LONGEST_QUOTED_FILE && !text.contains('\0'));
            context.push(json!({"path": self.project.sandbox(&survey.config)?.inside(dirs, SandboxDirs::FILES).join(path), "text": text.map(text::as_typed)}));
        }
        // A plan reaches its writers as a list; only those who weigh it need all of it.
        let is_a_plan = |role: &RoleName| {
            run.as_ref().and_then(|run| run.role(role)).is_some_and(|role| role.yields == Yields::Plan)
        };
        let inherited = lead.iter().flat_map(|lead| &lead.planning.documents).filter(|(role, _)| !is_a_plan(role));
        let documents = inherited
            .chain(&change.planning.documents)
            .map(|(role, hash)| Ok(json!({"role": role, "text": blobs.get(hash)?})));
        let plan = lead.as_ref().and_then(|lead| lead.planning.plan.as_ref()).map(|plan| {
            let others =
                plan.changes.iter().filter(|it| plan.changes.len() <= MOST_SIBLINGS && it.task != change.spec.task);
            // Another change's task may hold an interface that this one relies on, so a planner's is never cut.
            let is_short = others.clone().map(|it| it.task.len()).sum::<usize>() <= LONGEST_DOCUMENT;
            let describe = |it: &PlannedChange| {
                let task = if is_short { it.task.clone() } else { text::headline(&it.task, 300) };
                json!({"name": it.name, "owns": it.owns.patterns(), "after": it.after, "task": task})
            };
            json!({"summary": plan.summary, "changes": others.map(describe).collect::<Vec<_>>()})
        });
        let statements = change
            .spec
            .criteria
            .iter()
            .filter_map(|it| if let Criterion::Statement(text) = it { Some(text) } else { None });
        let policy = &survey.config.policy;
        let on_base = &lead.as_ref().unwrap_or(change).evidence.failing_on_base;
        let is_left_out = |check: &Check| on_base.iter().any(|it| it.name == check.name && !it.has_failed());
        let checks = policy.checks().iter().filter(|check| check.hook().is_none() && !is_left_out(check));
        let describe_check = |check: &Check| {
            let failed = on_base.iter().find(|result| result.name == check.name);
            let log =
                failed.map(|it| blobs.get(&it.log).map(|log| text::excerpt(&log, ROOM_FOR_LOGS / 4 / on_base.len())));
            let on_base =
                failed.zip(log.transpose()?).map(|(it, log)| json!({"outcome": it.outcome.to_string(), "log": log}));
            Ok(
                json!({"name": check.name, "run": check.run, "server": check.server, "on_base": on_base, "is_waived": change.is_waived(check, policy)}),
            )
        };
        let background = json!({
            "request": lead.as_ref().map(|lead| &lead.spec.task).filter(|request| **request != change.spec.task),
            "task": change.spec.task,
            "member": (change.spec.kind == ChangeKind::Member).then(|| change.name()),
            "statements": statements.collect::<Vec<_>>(),
            "context": context,
            "plan": plan,
            "assumptions": change.spec.assumptions,
            "documents": documents.collect::<Result<Vec<_>>>()?,
            "decisions": decisions,
            "messages": change.inbox.messages,
            "unread": 0,
            "setup": policy.preparation(),
            "checks": checks.map(describe_check).collect::<Result<Vec<_>>>()?,
            "has_uncommitted": change.uncommitted().is_some(),
            "is_taken_over": change.is_taken_over() && change.spec.seed.is_some(),
            "began_by_hand": change.takeover.is_some(),
        });
        let is_last_writer = run.is_none_or(|run| workflow::writers(&run, change).nth(1).is_none());
        Ok(Prompter { survey, blobs, background, is_last_writer })
    }
}

/// A code block that nothing in `text` can close.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A command, to end a line with: on that line if it fits in a code span, and otherwise below it.
fn code(text: &str) -> String {
    if text.contains(['\n', '`']) { format!("\n{}", fenced(text)) } else { format!(" `{text}`") }
}

/// The whole text of those `findings` that came from a forge.
fn feedback_behind(change: &Change, findings: &[&Finding]) -> Vec<Value> {
    let describe = |finding: &&Finding| {
        let Feedback { source, text, .. } = change.publishing.feedback_behind(&finding.id)?;
        Some(json!({"finding": finding.id, "is_ci": *source == FeedbackSource::Ci, "text": text}))
    };
    findings.iter().filter_map(describe).collect()
}

/// The open findings, less those that the latest review to consider them saw mended.
pub fn to_mend(survey: &Survey) -> Vec<&Finding> {
    let Survey { change, candidate, .. } = survey;
    let was_mended = |finding: &Finding| {
        let latest = change.evidence.verdicts.iter().rfind(|verdict| verdict.considered.contains(&finding.id));
        Some(&finding.digest) != candidate.digest()
            && latest.is_some_and(|verdict| verdict.resolved.contains(&finding.id))
    };
    change.standing_findings().filter(|finding| !was_mended(finding)).collect()
}

impl Prompter<'_> {
    fn render(&self, template: &str, values: Value) -> Result<String> {
        let mut templates = Environment::new();
        templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        templates.add_template("task", include_str!("../../../prompts/task.md.j2"))?;
        templates.add_template("setup", include_str!("../../../prompts/setup.md.j2"))?;
        templates.add_template("feedback", include_str!("../../../prompts/feedback.md.j2"))?;
        templates.add_filter("fenced", fenced);
        templates.add_filter("code", code);
        let all: serde_json::Map<_, _> =
            [&self.background, &values].into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
        Ok(templates.render_str(template, Serde(all))?)
    }

    pub fn reading(&self, run: &Run, role: &Role, dependencies: Dependencies) -> Result<String> {
        let change = &self.survey.change;
        let last = change.sessions.last().filter(|it| it.start.role == role.name && it.ended(How::Malformed));
        let offered = run.roles.iter().filter(|role| role.yields != Yields::Plan);
        let values = json!({
            "yields": role.yields,
            "dependencies": dependencies,
            "is_revision": change.planning.reviser.as_ref() == Some(&role.name),
            "may_ask_revision_of": workflow::reviser_for(run, change, &role.name),
            "is_one_change": change.planning.plan.as_ref().is_some_and(|plan| plan.changes.len() == 1),
            "wanted": change.inbox.path_request,
            "routes": run.routes.iter().filter(|(name, _)| !run.plans_on(name)).collect::<BTreeMap<_, _>>(),
            "roles": offered.map(|role| json!({"name": role.name, "kind": role.kind, "about": role.about})).collect::<Vec<_>>(),
            "most_changes": most_planned_changes(change),
            "has_no_checks": self.survey.config.policy.checks.is_none(),
            "proposes_commands": run.proposes_commands,
            "owns": change.spec.owns.patterns(),
            "schema": schemas::of_role(role, Strictness::Lenient),
            "setback": last.and_then(|it| it.ending.as_ref()).map(Ending::to_string),
            "rejected": last.and_then(|it| it.answer.as_ref()).map(|hash| self.blobs.get(hash)).transpose()?.map(|it| text::excerpt(&it, 48 << 10)),
        });
        self.render(include_str!("../../../prompts/reading.md.j2"), values)
    }

    pub fn turn(&self, role: &Role, attempt: u32, findings: &[&Finding], lessons: &[String]) -> Result<String> {
        let survey = self.survey;
        let blobs = &self.blobs;
        let Survey { change, candidate, config, .. } = survey;
        let policy = &config.policy;
        let latest = |check| gate::results(change, candidate.diff.as_ref()?, policy, check).pop();
        // What an earlier writer left failing is the task, and no fault to mend.
        let is_answerable = !role.must_fail && (change.turns().next().is_some() || change.is_taken_over());
        let decision = survey.judge();
        let standings = policy.checks().iter().zip(&decision.evidence.checks);
        let failed: Vec<_> = standings
            .filter_map(|(check, item)| match &item.standing {
                EvidenceStatus::Failed(how) if is_answerable => Some((latest(check)?, how)),
                _ => None,
            })
            .collect();
        let failure = |(result, how): &(&CheckResult, &String)| {
            let log = account_of_failure(result, blobs, ROOM_FOR_LOGS / failed.len())?;
            let is_of_message = policy.checks().iter().any(|it| it.name == result.name && it.commit_to_vet().is_some());
            Ok(json!({"name": result.name, "outcome": how, "log": log, "is_of_message": is_of_message}))
        };
        let has_had_a_turn = change.turns().any(|turn| turn.ended(How::Finished));
        let is_for_the_builder = |reason: &&Reason| match reason.code {
            Code::OutOfScope => self.is_last_writer,
            Code::UnsupportedFile => true,
            Code::TooLarge | Code::Secret => !change.is_frozen(reason),
            Code::CheckFailed => reason.approvable,
            Code::EmptyDiff => has_had_a_turn,
            Code::Conflict => change.workspace.unseen_conflicts.is_empty() && candidate.diff.is_some(),
            _ => false,
        };
        let own_faults = (has_had_a_turn && !self.is_last_writer)
            .then(|| workflow::stage_faults(role, change, candidate, policy, &decision));
        let refusals = decision.reasons.iter().filter(is_for_the_builder).map(|reason| reason.message.clone());
        let refusals = refusals.chain(own_faults.into_iter().flatten()).take(MOST_REFUSALS);
        let limits = [&change.spec.owns, &change.spec.confines, &role.writes].into_iter();
        let last_ending = change.turns().next_back().and_then(|turn| turn.ending.as_ref());
        let values = json!({
            "attempt": attempt,
            "target": change.spec.target,
            "merged_from": change.workspace.merged_from.as_ref().map_or(change.spec.target.clone(), ToString::to_string),
            "feedback": feedback_behind(change, findings),
            "limits": limits.map(Globs::patterns).filter(|patterns| !patterns.is_empty()).collect::<Vec<_>>(),
            "granted": change.inbox.granted.iter().flat_map(Globs::patterns).collect::<Vec<_>>(),
            "frozen": change.planning.frozen.keys().collect::<Vec<_>>(),
            "may_request_paths": role.tools.contains(&AgentTool::RequestPaths),
            "may_run_checks": role.tools.contains(&AgentTool::RunChecks),
            "may_ask": role.tools.contains(&AgentTool::AskUser),
            "must_fail": role.must_fail,
            "lessons": lessons,
            "mail": change.inbox.mail,
            "unread": if has_had_a_turn { change.unread_messages().len() } else { 0 },
            "setback": last_ending.filter(|ending| ending.how != How::Finished).map(Ending::to_string),
            "conflicts": change.workspace.unseen_conflicts,
            "refusals": refusals.collect::<Vec<_>>(),
            "failures": failed.iter().map(failure).collect::<Result<Vec<_>>>()?,
            "ignored": text::listed(&candidate.ignored),
            "findings": findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        });
        self.render(include_str!("../../../prompts/turn.md.j2"), values)
    }

    pub fn review(&self, role: &Role, findings: &[&Finding], briefing: &impl serde::Serialize) -> Result<String> {
        let survey = self.survey;
        let Survey { change, candidate, config, .. } = survey;
        let decision = survey.judge();
        let broken = gate::trials::broken(change, candidate, &config.policy);
        let breakage = |result: &&CheckResult| {
            let log = account_of_failure(result, &self.blobs, ROOM_FOR_LOGS / broken.len())?;
            Ok(json!({"name": result.name, "outcome": result.outcome.to_string(), "log": log}))
        };
        let trial = |item: &TrialItem| {
            let paths = candidate
                .trial_trees
                .iter()
                .filter(|trial_tree| trial_tree.trial == item.trial)
                .flat_map(|trial_tree| &trial_tree.paths);
            let is_idle = item.trial == Trial::NewTests && item.outcome == TrialOutcome::DoesNotHold;
            json!({"words": item.to_string(), "paths": text::listed(paths), "is_idle": is_idle})
        };
        let check = |(check, item): (&Check, gate::Item)| {
            let outcome = match item.standing {
                EvidenceStatus::Flaky => "passed, after failing on this same code",
                EvidenceStatus::Waived(_) if item.tests.as_ref().is_some_and(|tests| tests.lost.is_some()) => {
                    "FAILED, as it does without the change; the user has waived the tests that fail there"
                }
                EvidenceStatus::Waived(_) => {
                    "FAILED, as it does without the change; the user has waived it, so it shows nothing"
                }
                EvidenceStatus::LeftOut(_) => "was NOT RUN, since it does not work without the change either",
                _ => "passed",
            };
            json!({"name": check.name, "run": check.run, "outcome": outcome.to_owned() + &item.details()})
        };
        let lost = candidate.diff.iter().flat_map(|diff| gate::counted::lost(change, diff, &config.policy));
        let lost: Vec<_> =
            lost.map(|(check, tests)| json!({"name": check.name, "tests": text::inline(&tests.to_string())})).collect();
        let last_ending = change.latest_session_of(&role.name).and_then(|it| it.ending.as_ref());
        let dismissed = change
            .evidence
            .findings
            .iter()
            .filter(|it| it.is_for(&role.name) && change.evidence.dismissed.contains(&it.id));
        let values = json!({
            "dismissed": dismissed.map(ToString::to_string).collect::<Vec<_>>(),
            "checks": config.policy.checks().iter().zip(decision.evidence.checks.clone()).map(check).collect::<Vec<_>>(),
            "findings": findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "trials": decision.evidence.trials.iter().map(trial).collect::<Vec<_>>(),
            "feedback": feedback_behind(change, findings),
            "lost": lost,
            "broken": broken.iter().map(breakage).collect::<Result<Vec<_>>>()?,
            "conflicts": change.latest_conflicts().collect::<Vec<_>>(),
            "mutants": decision.evidence.mutants.as_ref().map(|it| json!({"words": it.to_string(), "unheld": it.unheld})),
            "briefing": briefing,
            "setback": last_ending.filter(|ending| ending.how == How::Malformed).map(Ending::to_string),
        });
        self.render(include_str!("../../../prompts/review.md.j2"), values)
    }
}
