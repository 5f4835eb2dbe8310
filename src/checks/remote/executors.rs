//! The places where the jobs of one target can run: this machine, and the user's executors.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::executor::RemoteExecutor;
use super::launch::Launch;
use super::pool::{Group, WorkerPool};
use crate::checks::job::CheckJob;
use crate::checks::slots::Place;
use crate::checks::target::Target;
use crate::model::{Check, CheckNetwork, Placement, TreeId};
use crate::{Problem, Result, refuse, text};

/// Those who watch are told of a longer wait for a worker.
const USUAL_START: Duration = Duration::from_secs(2);

pub struct Executors<'a> {
    target: Target<'a>,
    pool: &'a WorkerPool,
    groups: OnceCell<Vec<Arc<Group>>>,
}

impl<'a> Executors<'a> {
    pub fn new(target: Target<'a>, pool: &'a WorkerPool) -> Self {
        Self { target, pool, groups: OnceCell::new() }
    }

    fn groups(&self) -> &[Arc<Group>] {
        let Target { project, config, .. } = self.target;
        let group = |(name, settings): (&String, _)| self.pool.group(Launch::new(name, settings, config, &project.env));
        self.groups.get_or_init(|| config.executors.iter().map(group).collect())
    }

    /// How many jobs of `check` this machine takes at once. The user's hooks have no other place.
    pub(in crate::checks) fn slots_here(&self, check: &Check) -> usize {
        let processors = || std::thread::available_parallelism().map_or(2, |count| count.get().max(2));
        self.target.config.policy.limits.checks.unwrap_or_else(processors).max(usize::from(check.hook().is_some()))
    }

    /// This machine comes first. None is left only for mutants, which can go untried.
    pub(in crate::checks) fn places_for(&self, job: &CheckJob) -> Result<Vec<(Place, usize)>> {
        let slots_here = self.slots_here(&job.check);
        let here = (slots_here > 0).then_some((Place::Here, slots_here));
        let name = &job.check.name;
        let mut executors: Vec<_> = self.target.config.executors.iter().collect();
        if executors.is_empty() && here.is_none() {
            return Err(no_place_for_checks());
        }
        if executors.is_empty() || job.check.hook().is_some() {
            return Ok(Vec::from_iter(here));
        }
        if let Some(need) = self.need_for_this_machine(job)? {
            let Some(here) = here else {
                refuse!(
                    "the check `{name}` can run only on this machine, because {need}, and `limits.checks` is 0",
                    "Set `limits.checks` to 1 or more in your config.toml."
                );
            };
            return Ok(vec![here]);
        }
        let included = self.target.included()?;
        executors.retain(|(_, settings)| included.is_empty() || settings.ignored_files);
        if executors.is_empty() && here.is_none() {
            let files = text::listed(included.paths());
            refuse!(
                "the check `{name}` gets your ignored files ({files}), which no executor may have, and `limits.checks` is 0",
                "In your config.toml, set `ignored_files = true` for an executor that you trust with them, or raise `limits.checks`."
            );
        }
        // Their result could not say that it was made with no sandbox of ours.
        executors.retain(|(_, settings)| job.mutants.is_empty() || !settings.is_sandbox);
        let others =
            executors.into_iter().map(|(name, settings)| (Place::Executor(name.clone()), settings.slots.get()));
        Ok(here.into_iter().chain(others).collect())
    }

    /// What a worker could not give the job, as the rest of a sentence.
    fn need_for_this_machine(&self, job: &CheckJob) -> Result<Option<&'static str>> {
        if job.check.network == CheckNetwork::Host || !job.check.connect.is_empty() {
            return Ok(Some("it uses this machine's network or services"));
        }
        let project = self.target.project;
        let repo = project.repo()?;
        let of_tree = |tree: &TreeId| -> Result<_> {
            Ok(match () {
                () if repo.fills_submodules(tree)? => Some("it needs your copies of the submodules"),
                () if repo.uses_filters(tree)? => Some("its files go through a filter of yours, such as Git LFS"),
                () => None,
            })
        };
        for tree in [repo.tree_of(self.target.tip)?, repo.tree_of(&job.onto)?, job.tree.clone()] {
            if let need @ Some(_) = project.env.recently(("local needs", &tree), || of_tree(&tree))? {
                return Ok(need);
            }
        }
        Ok(None)
    }

    /// Whether `check` could be run now in just the circumstances that it had at `placement`.
    pub(in crate::checks) fn can_repeat(&self, check: &Check, placement: &Placement) -> bool {
        match &placement.worker_environment {
            None => self.slots_here(check) > 0,
            Some(environment) => self.groups().iter().any(|group| group.has_worker_with(environment)),
        }
    }

    /// Waits for a worker of the executor `name`. Nothing once `has_found_better`.
    pub(in crate::checks) fn worker(
        &self,
        name: &str,
        check: &Check,
        mut has_found_better: impl FnMut() -> bool,
    ) -> Result<Option<RemoteExecutor<'_>>> {
        let group = self.groups().iter().find(|group| group.launch.name == name);
        let group = group.ok_or_else(|| Problem::unforeseen("there is no such executor"))?;
        let mut began = Some(Instant::now());
        let lease = group.lease(self.target.stop, &mut || {
            if began.take_if(|began| began.elapsed() > USUAL_START).is_some()
                && let Ok(Some(live)) = self.target.live_log(&check.name)
            {
                live(&format!("supervisor: waiting for a worker of {}\n", text::inline(name)));
            }
            has_found_better()
        })?;
        Ok(lease.map(|lease| RemoteExecutor::new(&self.target, lease)))
    }
}

pub fn no_place_for_checks() -> Problem {
    Problem::new(
        "`limits.checks` is 0 and there is no executor, so no check can run",
        "In your config.toml, add an [executors.NAME] table, or remove that limit.",
    )
}
