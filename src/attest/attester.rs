//! Putting the gate's decision into a signed statement.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::envelope::Envelope;
use super::statement::{Claim, Evidence, Mutants, Override, Predicate, Proposal, Statement, Update};
use super::terms::Applied;
use super::{HEADER, Key};
use crate::config::PROJECT_FILE;
use crate::model::*;
use crate::project::{Project, Series, Survey};
use crate::repo::Repo;
use crate::{Problem, Result};

/// Attests the commits of one landing.
pub struct Attester {
    key: Key,
    detected: Option<Commands>,
}

impl Attester {
    pub fn at(project: &Project, repo: &Repo, tip: &CommitId) -> Result<Self> {
        let has_file = repo.file_at(tip, Path::new(PROJECT_FILE))?.is_some();
        let detected = if has_file { None } else { project.detect(repo, tip)?.map(|detected| detected.commands) };
        Ok(Self { key: Key::find_or_make(&project.env)?, detected })
    }

    /// The header line for the commit that lands `survey` with `message`.
    pub fn header(
        &self,
        survey: &Survey,
        parent_tree: TreeId,
        message: &str,
        overridden: Option<&str>,
    ) -> Result<String> {
        self.seal(self.predicate(survey, parent_tree, message, overridden)?)
    }

    /// The header line for all of a `series` that is published. With `parents`, it is for the commit on those that
    /// brings the branch up to date, and that has `message`.
    pub fn header_for_proposal(
        &self,
        repo: &Repo,
        series: &Series,
        parents: &[CommitId],
        message: &str,
    ) -> Result<String> {
        let whole = series.whole.as_ref().ok_or_else(|| Problem::unforeseen("there is no candidate"))?;
        let part = |part: &Survey| self.predicate(part, repo.tree_of(&part.candidate.onto)?, message, None);
        let update = |parent: &CommitId| -> Result<Update> {
            let foreign =
                repo.commits_between(&series.tip, parent)?.into_iter().filter(|it| it.header(HEADER).is_empty());
            let digest = |commit: StoredCommit| match &commit.parents[..] {
                [parent] => Some(repo.diff(parent, commit.tree).map(|diff| diff.digest)),
                _ => None,
            };
            Ok(Update {
                parents: parents.to_vec(),
                step_sha256: repo.diff(parent, whole.tree.clone())?.digest,
                taken_in_sha256: foreign.filter_map(digest).collect::<Result<_>>()?,
                trailers: trailers::hash(message),
            })
        };
        self.seal(Proposal {
            diff_sha256: whole.digest.clone(),
            onto: series.tip.clone(),
            parent_tree: repo.tree_of(&series.tip)?,
            tree: whole.tree.clone(),
            update: parents.first().map(update).transpose()?,
            parts: series.parts.iter().map(part).collect::<Result<_>>()?,
        })
    }

    fn seal(&self, claim: impl Claim + Serialize) -> Result<String> {
        let envelope = Envelope::seal(&serde_json::to_vec(&Statement::of(claim))?, &self.key);
        Ok(format!("{HEADER} {}", serde_json::to_string(&envelope)?))
    }

    fn predicate(
        &self,
        survey: &Survey,
        parent_tree: TreeId,
        message: &str,
        overridden: Option<&str>,
    ) -> Result<Predicate> {
        let change = &survey.change;
        let diff = survey.landable()?;
        let decision = survey.judge();
        let against: BTreeSet<_> = decision.reasons.iter().map(|reason| reason.code.to_string()).collect();
        let mut policy = Applied::of(&survey.config, self.detected.as_ref())?;
        let strays = change.verdicts_on(Some(&diff.digest)).filter(|verdict| survey.has_other_prompt(verdict));
        for verdict in strays {
            policy.forget_prompt(verdict.role.as_str());
        }
        let EvidenceSummary { checks, trials, reviews, mutants, uncovered: _ } = &decision.evidence;
        Ok(Predicate {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            diff_sha256: diff.digest.clone(),
            parent_tree,
            tree: diff.tree.clone(),
            trailers: trailers::hash(message),
            task: change.task_hash(),
            policy,
            sandbox: decision.sandbox.unwrap_or(SandboxKind::None).to_string(),
            checks: checks.iter().map(|it| evidence(it, || of_check(change, diff, it))).collect(),
            trials: trials.iter().map(|it| of_trial(change, diff, it)).collect(),
            reviews: reviews.iter().map(|it| evidence(it, || of_review(change, diff, &it.name))).collect(),
            mutants: mutants.as_ref().map(|it| Mutants {
                tried: it.tried,
                unheld_lines: it.unheld.len(),
                untested_files: it.untested.len(),
            }),
            approvals: approvals(change, diff),
            dismissed_findings: change.evidence.dismissed.len(),
            withdrawn_findings: change.evidence.verdicts.iter().flat_map(Verdict::withdrawn).count(),
            overridden: overridden
                .map(|reason| Override { reason: Hash::of(reason), against: Vec::from_iter(against) }),
        })
    }
}

fn word(variant: &Value) -> String {
    variant.as_str().unwrap_or_default().to_owned()
}

fn of_placement(placement: &Placement) -> Value {
    let mut details = json!({});
    for (key, word) in [("executor", &placement.executor), ("platform", &placement.platform)] {
        if let Some(word) = word {
            details[key] = json!(word);
        }
    }
    if placement.executor_is_sandbox {
        details["executorIsSandbox"] = json!(true);
    }
    details
}

/// It stands for a run of each check that has tests, so it can have run on several executors.
fn of_trial(change: &Change, diff: &Diff, item: &TrialItem) -> Evidence {
    let results = change.evidence.trials.iter().filter(|it| it.trial == item.trial && it.result.digest == diff.digest);
    let elsewhere = results.map(|it| &it.result.placement).filter(|placement| placement.executor.is_some());
    let mut places: Vec<_> = elsewhere.map(of_placement).collect();
    places.sort_by_cached_key(Value::to_string);
    places.dedup();
    let details = BTreeMap::from_iter((!places.is_empty()).then(|| ("executors".to_owned(), json!(places))));
    Evidence { name: word(&json!(item.trial)), outcome: word(&json!(item.outcome)), details }
}

/// Of a standing only its name is kept, since the rest is free text.
fn evidence(item: &Item, details: impl FnOnce() -> Option<Value>) -> Evidence {
    let outcome = word(&json!(item.standing)["standing"]);
    let details = (!item.standing.is_missing()).then(details).flatten().and_then(|it| serde_json::from_value(it).ok());
    Evidence { name: item.name.clone(), outcome, details: details.unwrap_or_default() }
}

fn of_check(change: &Change, diff: &Diff, item: &Item) -> Option<Value> {
    let result = change
        .evidence
        .checks
        .iter()
        .rfind(|it| it.name == item.name && it.digest == diff.digest && it.tree == diff.tree)?;
    let mut details = of_placement(&result.placement);
    details["definition"] = json!(result.definition);
    details["log"] = json!(result.log);
    if item.failures > 0 {
        details["failures"] = json!(item.failures);
    }
    if let Some(TestSummary { counts: Some(TestCounts { passed, failed, skipped }), new, lost, .. }) = item.tests {
        details["tests"] = json!({"passed": passed, "failed": failed, "skipped": skipped, "new": new, "lost": lost});
    }
    Some(details)
}

fn of_review(change: &Change, diff: &Diff, role: &str) -> Option<Value> {
    let task = change.task_hash();
    let verdict = change
        .evidence
        .verdicts
        .iter()
        .rfind(|it| it.role.as_str() == role && it.digest == diff.digest && it.task == task)?;
    let session = change.sessions.iter().map(|it| &it.start).find(|it| it.session == verdict.session);
    Some(json!({
        "verdict": if verdict.passes() { "pass" } else { "fail" },
        "agent": session.map(|it| it.agent_kind),
        "prompt": session.and_then(|it| it.system.as_ref()),
    }))
}

fn approvals(change: &Change, diff: &Diff) -> BTreeMap<String, usize> {
    let mut paths: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for (code, path) in change.evidence.approvals.iter().filter(|it| it.digest == diff.digest).flat_map(|it| &it.covers)
    {
        paths.entry(code.to_string()).or_default().insert(path);
    }
    paths.into_iter().map(|(code, paths)| (code, paths.len())).collect()
}
