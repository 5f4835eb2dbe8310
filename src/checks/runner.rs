//! The one way to get a check's result: remembered by all that could decide it, or else run.

use super::assignment::Assignment;
use super::job::{CheckRun, Tests};
use super::remote::Executors;
use super::slots::{Place, Priority, Turn};
use super::{BuildCache, CheckExecutor, CheckJob, CheckSlots};
use crate::model::*;
use crate::os::Stop;
use crate::project::Project;
use crate::runners::TestList;
use crate::{Problem, Result};

/// An optional check that took longer to fail on the target is not tried there again by every run.
const LONGEST_OPTIONAL_RETRY_MILLIS: u64 = 60_000;

/// Where results are kept, each under the hash of the work that gave it.
pub trait CheckRecord {
    /// Oldest first.
    fn recall(&self, work: &Hash) -> Result<Vec<CheckResult>>;

    fn remember(&self, work: Hash, result: CheckResult) -> Result<()>;

    fn note_refused_connections(&self, sentences: Vec<String>) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    /// A remembered result will do.
    Allowed,
    IfPassed,
    RunAgain,
}

/// One is for one thread. Any number can work at once on the same `slots`.
pub struct CheckRunner<'a> {
    /// That of this machine.
    pub executor: Box<dyn CheckExecutor + 'a>,
    pub executors: Executors<'a>,
    pub record: Box<dyn CheckRecord + 'a>,
    pub slots: &'a CheckSlots,
    pub project: &'a Project,
    pub policy: &'a Policy,
    /// Of the target.
    pub tip: &'a CommitId,
    pub stop: &'a Stop,
    /// Of its jobs, among all that wait for a slot.
    pub priority: Priority,
}

impl CheckRunner<'_> {
    /// All the results of `check` on `diff`, oldest first. There is at least one.
    pub fn results(&self, onto: &CommitId, diff: &Diff, check: &Check, reuse: Reuse) -> Result<Vec<CheckResult>> {
        if !check.optional {
            return self.plain_results(onto, diff, check, reuse);
        }
        let left_out = |on_target: CheckResult| {
            let outcome = CheckOutcome::LeftOut(format!("on the target it {}", on_target.outcome));
            vec![CheckResult { outcome, digest: diff.digest.clone(), tree: diff.tree.clone(), refs: None, ..on_target }]
        };
        // A change that is queued before this one may have mended it.
        let nothing = self.project.repo()?.no_diff(onto)?;
        let known = self.remembered(onto, &nothing, check)?.filter(|_| reuse == Reuse::Allowed);
        if let Some(failure) = known.filter(CheckResult::has_failed) {
            return Ok(left_out(failure));
        }
        let results = self.plain_results(onto, diff, check, reuse)?;
        // Only after a failure does it matter whether the check works at all.
        let on_target = match results.last().filter(|latest| latest.has_failed()) {
            None => None,
            Some(failure) if diff.tree == nothing.tree => Some(failure.clone()),
            Some(_) => self.plain_results(onto, &nothing, check, reuse)?.pop(),
        };
        Ok(on_target.filter(CheckResult::has_failed).map_or(results, left_out))
    }

    /// Without regard to whether the check is optional.
    fn plain_results(&self, onto: &CommitId, diff: &Diff, check: &Check, reuse: Reuse) -> Result<Vec<CheckResult>> {
        let work = self.work(diff, check)?;
        let known = || self.recall(onto, diff, check);
        let will_do = |results: &[CheckResult]| match reuse {
            Reuse::Allowed => !results.is_empty(),
            Reuse::IfPassed => results.last().is_some_and(CheckResult::has_passed),
            Reuse::RunAgain => false,
        };
        let results = known()?;
        if will_do(&results) {
            return Ok(results);
        }
        let job = job_for(onto, diff, check, reuse);
        let mut places = self.executors.places_for(&job)?;
        // Only a run on this machine renews its build output.
        if places.len() > 1 && diff.tree == self.no_diff()?.tree && self.needs_building(check)? {
            places = self.only_here(check);
        }
        self.fill_build_cache(&diff.tree, check)?;
        loop {
            let turn = self.turn(&work, check, places.clone(), self.priority)?;
            // Someone else may have done this very work while we waited.
            let mut now = known()?;
            match turn {
                Turn::Shared(_) if now.len() > results.len() => {}
                // Their result holds only for their history, or it is none.
                Turn::Shared(_) => continue,
                Turn::Ours(_) if will_do(&now) => {}
                Turn::Ours(assignment) => now.push(self.run(assignment, work, &job, diff)?),
            }
            return Ok(now);
        }
    }

    pub fn latest(&self, onto: &CommitId, diff: &Diff, check: &Check, reuse: Reuse) -> Result<CheckResult> {
        self.results(onto, diff, check, reuse)?.pop().ok_or_else(|| Problem::unforeseen("the check gave no result"))
    }

    /// How `check` fares on the target itself, as of now.
    pub fn on_target(&self, check: &Check) -> Result<CheckResult> {
        let nothing = self.no_diff()?;
        let known = self.recall(self.tip, &nothing, check)?.pop();
        let needs_building = self.needs_building(check)?;
        // What failed may have been mended outside the repository.
        let is_worth_repeating = |it: &CheckResult| !check.optional || it.millis < LONGEST_OPTIONAL_RETRY_MILLIS;
        let is_outdated = |it: &CheckResult| if it.has_passed() { needs_building } else { is_worth_repeating(it) };
        let reuse = match known {
            Some(known) if is_outdated(&known) => Reuse::RunAgain,
            Some(_) => Reuse::Allowed,
            // What a worker gave is known only once there is a worker again.
            None => Reuse::IfPassed,
        };
        self.latest(self.tip, &nothing, check, reuse)
    }

    /// Of this machine.
    fn build_cache(&self, check: &Check) -> Result<BuildCache> {
        if self.executors.slots_here(check) == 0 { Ok(BuildCache::Unused) } else { self.executor.build_cache(check) }
    }

    fn needs_building(&self, check: &Check) -> Result<bool> {
        Ok(matches!(self.build_cache(check)?, BuildCache::Empty | BuildCache::Behind))
    }

    fn only_here(&self, check: &Check) -> Vec<(Place, usize)> {
        vec![(Place::Here, self.executors.slots_here(check))]
    }

    /// As far as is known, without repeating anything.
    pub fn passes_on_target(&self, check: &Check) -> Result<bool> {
        Ok(self.latest(self.tip, &self.no_diff()?, check, Reuse::Allowed)?.has_passed())
    }

    /// Gives a check that has no build output to start from its first, by running it on the target.
    pub(super) fn fill_build_cache(&self, tree: &TreeId, check: &Check) -> Result<()> {
        let nothing = self.no_diff()?;
        if *tree == nothing.tree || self.build_cache(check)? != BuildCache::Empty {
            return Ok(());
        }
        let work = self.work(&nothing, check)?;
        if let Turn::Ours(assignment) = self.turn(&work, check, self.only_here(check), self.priority)?
            && self.build_cache(check)? == BuildCache::Empty
        {
            self.run(assignment, work, &job_for(self.tip, &nothing, check, Reuse::RunAgain), &nothing)?;
        }
        Ok(())
    }

    fn run(&self, mut assignment: Assignment, work: Hash, job: &CheckJob, diff: &Diff) -> Result<CheckResult> {
        let CheckJob { onto, check, .. } = job;
        let run = assignment.run(job, &*self.executor)?;
        let work = if run.has_read_history { self.with_history(&work, onto)? } else { work };
        // Every hook is run by git.
        let refs = (run.has_read_history && check.hook().is_none()).then(|| self.executor.refs_id(onto)).transpose()?;
        let result = CheckResult { refs, ..self.result_of(run.clone(), diff, check)? };
        // A check that did not start says nothing of its tree, and the next try may fare better.
        if result.has_started() {
            self.record.remember(work, result.clone())?;
        }
        assignment.finish(&run);
        Ok(result)
    }

    /// Stores its log and its list of tests.
    pub(super) fn result_of(&self, run: CheckRun, diff: &Diff, check: &Check) -> Result<CheckResult> {
        let store = |list: &TestList| -> Result<_> {
            Ok(CountedTests {
                counts: list.counts(),
                list: self.project.blobs().put_exactly(&serde_json::to_vec(list)?)?,
            })
        };
        let tests = run.tests().map(store).transpose()?;
        tracing::debug!(check = check.name, tree = %diff.tree, outcome = %run.outcome, duration = ?run.duration);
        self.record.note_refused_connections(run.refused_connections)?;
        Ok(CheckResult {
            name: check.name.clone(),
            digest: diff.digest.clone(),
            tree: diff.tree.clone(),
            definition: self.policy.definition(check),
            sandbox: self.policy.sandbox_at(&run.placement),
            placement: run.placement,
            outcome: run.outcome,
            log: self.project.blobs().put(run.log)?,
            millis: run.duration.as_millis() as u64,
            environment: Some(self.executor.environment_id()?),
            refs: None,
            fails_on_target: false,
            passes_without_change: false,
            tests,
            comparison: None,
        })
    }

    /// The latest result that is remembered. It runs nothing.
    pub fn remembered(&self, onto: &CommitId, diff: &Diff, check: &Check) -> Result<Option<CheckResult>> {
        Ok(self.recall(onto, diff, check)?.pop())
    }

    fn recall(&self, onto: &CommitId, diff: &Diff, check: &Check) -> Result<Vec<CheckResult>> {
        let work = self.work(diff, check)?;
        let mut results = self.record.recall(&work)?;
        results.extend(self.record.recall(&self.with_history(&work, onto)?)?);
        results.retain(|result| self.executors.can_repeat(check, &result.placement));
        let as_asked = |result| CheckResult { name: check.name.clone(), digest: diff.digest.clone(), ..result };
        Ok(results.into_iter().map(as_asked).collect())
    }

    /// A result for which git was asked about the history holds for that history alone.
    fn with_history(&self, work: &Hash, onto: &CommitId) -> Result<Hash> {
        Ok(Hash::of(format!("{work} {onto} {}", self.executor.refs_id(onto)?)))
    }

    fn work(&self, diff: &Diff, check: &Check) -> Result<Hash> {
        let definition = self.policy.definition(check);
        // A result from when the check was not counted will not do for one that is.
        let counting = if check.is_counted() { " counted" } else { "" };
        Ok(Hash::of(format!("{} {definition} {}{counting}", diff.tree, self.executor.environment_id()?)))
    }

    pub(super) fn no_diff(&self) -> Result<Diff> {
        self.project.repo()?.no_diff(self.tip)
    }
}

fn job_for(onto: &CommitId, diff: &Diff, check: &Check, reuse: Reuse) -> CheckJob {
    CheckJob {
        in_a_copy: reuse == Reuse::RunAgain,
        tests: if check.is_counted() { Tests::All } else { Tests::Uncounted },
        ..CheckJob::new(diff.tree.clone(), onto.clone(), check.clone())
    }
}
