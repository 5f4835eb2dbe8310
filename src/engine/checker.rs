//! The one way to run a check: a command on a tree, remembered by all that could decide its outcome.

use std::time::Instant;

use super::Engine;
use super::built::Built;
use super::scratch::{Checkout, Outline};
use super::shell::{Shell, missing_program};
use super::smoke;
use crate::config::Config;
use crate::model::*;
use crate::process::{Exit, Reach, Stop};
use crate::project::{Included, Project};
use crate::{Result, text};

pub(super) struct Checker<'a> {
    pub engine: &'a Engine,
    pub project: &'a Project,
    pub config: &'a Config,
    /// The target's, which alone may leave anything for later checks.
    pub tip: &'a CommitId,
    /// Whose transcript gets the output.
    pub name: &'a ChangeName,
    pub stop: &'a Stop,
}

/// A running check's share of the machine.
#[derive(Clone, PartialEq)]
pub(super) struct Lease {
    work: Hash,
    exclusive: Option<String>,
}

struct Held<'a>(&'a Engine, Lease);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.books().leases.retain(|lease| *lease != self.1);
        self.0.books.notify();
    }
}

impl Checker<'_> {
    /// The results of `check` on `diff`, oldest first. It runs only if there are none, or `again`.
    /// There are none if it was stopped.
    pub fn results(&self, onto: &CommitId, diff: &Diff, check: &Check, again: bool) -> Result<Vec<CheckResult>> {
        let work = self.work(diff, check)?;
        let known = || -> Result<Vec<CheckResult>> {
            let as_asked = |result| CheckResult { name: check.name.clone(), digest: diff.digest.clone(), ..result };
            Ok(self.engine.books().journal.recall(&work)?.into_iter().map(as_asked).collect())
        };
        let mut results = known()?;
        if !again && !results.is_empty() {
            return Ok(results);
        }
        let Some(_lease) = self.lease(Lease { work: work.clone(), exclusive: check.exclusive.clone() }) else {
            return Ok(Vec::new());
        };
        // Someone else may have done this very work while we waited.
        results = known()?;
        if again || results.is_empty() {
            self.warm_up(diff, check)?;
            let Some(result) = self.run(onto, diff, check, again)? else { return Ok(Vec::new()) };
            self.remember(work, &result)?;
            results.push(result);
        }
        Ok(results)
    }

    fn work(&self, diff: &Diff, check: &Check) -> Result<Hash> {
        let definition = self.config.policy.definition(check);
        let circumstances = self.circumstances(&self.included()?)?;
        let programs = self.project.sandbox(self.config)?.programs_id();
        Ok(Hash::of(format!("{} {definition} {circumstances} {programs}", diff.tree)))
    }

    /// A check that did not start says nothing of its tree, and the next try may fare better.
    fn remember(&self, work: Hash, result: &CheckResult) -> Result<()> {
        if result.has_started() { self.engine.books().journal.remember(work, result.clone()) } else { Ok(()) }
    }

    pub(super) fn included(&self) -> Result<Included> {
        Included::read(&self.project.repo()?, &self.config.policy)
    }

    fn no_diff(&self) -> Result<Diff> {
        let repo = self.project.repo()?;
        repo.diff(self.tip, repo.tree_of(self.tip)?)
    }

    /// How `check` fares on the target itself. Nothing if it was stopped.
    pub fn on_base(&self, check: &Check) -> Result<Option<CheckResult>> {
        let nothing = self.no_diff()?;
        let work = self.work(&nothing, check)?;
        let known = self.engine.books().journal.recall(&work)?.pop();
        let is_behind = match self.shelf_for(check, &self.included()?)? {
            Some(shelf) => self.last_built(&shelf)?.as_ref() != Some(self.tip),
            None => false,
        };
        // What failed may have been mended outside the repository.
        let again = known.is_some_and(|known| known.failure.is_some() || is_behind);
        Ok(self.results(self.tip, &nothing, check, again)?.pop())
    }

    /// As far as is known, without repeating anything. Nothing if it was stopped.
    pub fn passes_on_base(&self, check: &Check) -> Result<Option<bool>> {
        Ok(self.results(self.tip, &self.no_diff()?, check, false)?.pop().map(|result| result.failure.is_none()))
    }

    /// The commands for new behaviour in `plan` that pass on the target, and so prove nothing.
    pub fn idle_criteria(&self, plan: &Plan) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for change in &plan.changes {
            for (check, _) in criteria_checks(&change.criteria).filter(|(_, is_new)| *is_new) {
                if self.passes_on_base(&check)? == Some(true) {
                    let (name, run) = (&change.name, text::headline(&check.run, 100));
                    faults.push(format!("in `{name}`, `{run}` is to test new behaviour, but passes already"));
                }
            }
        }
        Ok(faults)
    }

    fn lease(&self, wanted: Lease) -> Option<Held<'_>> {
        let processors = std::thread::available_parallelism().map_or(2, |count| count.get().max(2));
        let clashes =
            |held: &Lease| held.work == wanted.work || (held.exclusive.is_some() && held.exclusive == wanted.exclusive);
        let mut books = self.engine.books();
        while books.leases.len() >= self.config.policy.limits.checks.unwrap_or(processors)
            || books.leases.iter().any(clashes)
        {
            if self.stop.is_requested() {
                return None;
            }
            books = self.engine.books.wait_or_stop(books, self.stop);
        }
        books.leases.push(wanted.clone());
        Some(Held(self.engine, wanted))
    }

    /// Gives a check that has no build output to start from its first, by running it on the target.
    fn warm_up(&self, diff: &Diff, check: &Check) -> Result<()> {
        let nothing = self.no_diff()?;
        let Some(shelf) = self.shelf_for(check, &self.included()?)?.filter(|_| diff.tree != nothing.tree) else {
            return Ok(());
        };
        if self.last_built(&shelf)?.is_none()
            && let Some(_reserved) = shelf.reserve(self.stop)?
            && self.last_built(&shelf)?.is_none()
            && let Some(result) = self.run(self.tip, &nothing, check, true)?
        {
            self.remember(self.work(&nothing, check)?, &result)?;
        }
        Ok(())
    }

    /// Nothing if it was stopped.
    fn run(&self, onto: &CommitId, diff: &Diff, check: &Check, in_a_copy: bool) -> Result<Option<CheckResult>> {
        self.config.check_consent(check)?;
        let (repo, policy) = (self.project.repo()?, &self.config.policy);
        let warmth = self.warmth(&diff.tree, self.warm_twin(check))?;
        let (mut layers, is_target) = (warmth.dependencies(), diff.tree == repo.tree_of(self.tip)?);
        let shelf = if is_target { self.shelf_for(check, &warmth.included)? } else { None };
        let (started, mut checkout) =
            (Instant::now(), self.checkout(onto, diff, &warmth, in_a_copy || shelf.is_some())?);
        warmth.included.copy_to(&checkout.room.work)?;
        let before = shelf.as_ref().map(|_| Outline::of(&checkout.room.work)).transpose()?;
        match shelf {
            // The next layer must be whole by itself.
            Some(_) => checkout.room.fill_from(&warmth.build_output())?,
            None => layers.extend(warmth.build_output()),
        }
        self.project.sandbox(self.config)?.lay_under(&mut checkout.room, layers)?;

        let mut shell = self.shell(&checkout.room)?;
        let failure = self.attempt(&mut shell, &checkout, check, warmth.is_installed)?;
        if self.stop.is_requested() {
            return Ok(None);
        }
        let log = shell.output();
        if failure.is_some() && checkout.may_have_caused(log) {
            return self.run(onto, diff, check, true);
        }
        let result = CheckResult {
            name: check.name.clone(),
            digest: diff.digest.clone(),
            tree: diff.tree.clone(),
            definition: policy.definition(check),
            sandbox: policy.sandbox,
            failure,
            log: self.project.blobs().put(log)?,
            millis: started.elapsed().as_millis() as u64,
        };
        if let (Some(shelf), Some(before), Some(times)) = (shelf, before, warmth.times.clone()) {
            drop(warmth);
            Built::keep(&shelf, &checkout, &before, check, self.tip, times)?;
        }
        Ok(Some(result))
    }

    /// How the check failed, if it did.
    fn attempt(
        &self,
        shell: &mut Shell,
        checkout: &Checkout,
        check: &Check,
        is_installed: bool,
    ) -> Result<Option<String>> {
        let not_started = CheckResult::NOT_STARTED;
        let tampering = |culprit: &str| -> Result<Option<String>> {
            let modified = checkout.modified(self.project)?;
            let paths = text::listed(modified.iter().filter(|path| !check.may_modify.covers(path)));
            Ok((!paths.is_empty())
                .then(|| format!("{culprit}changed tracked files that `may_modify` does not name: {paths}")))
        };
        if let Some((command, exit)) = shell.set_up(is_installed)? {
            return Ok(Some(format!("{not_started} the setup command `{command}` {exit}")));
        }
        if (self.config.policy.setup.is_some() || self.config.policy.install.is_some() && !is_installed)
            && let Some(how) = tampering(&format!("{not_started} setup "))?
        {
            return Ok(Some(how));
        }
        let reach = if check.network == CheckNetwork::Host { Reach::Host } else { Reach::Nothing };
        let exit = shell.run(&smoke::script(check)?, reach, check.timeout)?;
        let log = shell.output();
        Ok(match missing_program(exit, log) {
            _ if exit == Exit::Code(0) => tampering("")?,
            _ if let Some(how) = smoke::failure(check, log) => Some(how),
            Some(program) => Some(format!("{not_started} there is no program `{}`", text::headline(program, 100))),
            None => Some(tampering(&format!("{exit}, and "))?.unwrap_or(exit.to_string())),
        })
    }
}
