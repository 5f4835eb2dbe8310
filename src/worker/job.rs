//! One job on a worker: getting its objects, and then running it as the supervisor's own machine would.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::link::{Link, out_of_turn};
use super::store::{Store, Stores};
use crate::checks::protocol::{Order, Report, Request};
use crate::checks::{BuildCache, CheckExecutor, CheckJob, CheckRun, LocalExecutor, Scratch, Target};
use crate::config::Config;
use crate::model::{CheckOrigin, CheckOutcome, CommitId, Policy};
use crate::os::{Env, Vars};
use crate::project::Project;
use crate::repo::Replica;
use crate::{Problem, Result};

/// Build output from more commits ago than this is made anew. Until then, building the difference is cheaper.
const OLDEST_BUILD: usize = 20;
/// An engine that ends a worker signals its check too, and may reach that first.
const TIME_FOR_SIGNALS: Duration = Duration::from_millis(200);

pub fn run(order: Order, config: &Config, env: &Env, stores: &mut Stores, link: &Link) -> Result<CheckRun> {
    let env = env.with(Vars::new());
    let store = stores.open(&order, &env)?;
    let scratch = Scratch::new(&store.project)?;
    fetch(&Replica::make(scratch.dir(), &store.dir, &order.outline, &order.private, &env)?, &store, &order.tip, link)?;

    let Order { mut job, test_files, is_criterion, branch, tip, included, .. } = order;
    job.check.test_files = test_files;
    job.check.origin = if is_criterion { CheckOrigin::Criterion } else { CheckOrigin::Project };
    let mut config = config.clone();
    config.policy = Policy {
        install: order.install,
        setup: order.setup,
        included: order.included_patterns,
        checks: Some(Vec::from_iter(order.first_check)),
        ..config.policy
    };
    config.policy.limits.session = order.setup_timeout;
    let project = Project { root: scratch.dir().to_owned(), ..store.project.clone() };
    let target = Target::new(&project, &config, &branch, &tip, link.stop());
    let executor = LocalExecutor(target.on_worker(included, Arc::new(link.output())));

    warm_up(&executor, &job, &store)?;
    let run = executor.run(&job)?;
    if run.outcome != CheckOutcome::Passed && link.stop().is_requested_within(TIME_FOR_SIGNALS) {
        return Err(Problem::stopped("the check"));
    }
    Ok(run)
}

fn fetch(replica: &Replica, store: &Store, tip: &CommitId, link: &Link) -> Result<()> {
    // Workers that start together would each be sent the whole history.
    let _reserved = if replica.has_all_of(tip.as_str()) {
        None
    } else {
        Some(store.reserve("history", link.stop())?).filter(|_| !replica.has_all_of(tip.as_str()))
    };
    if replica.is_complete()? {
        return Ok(());
    }
    link.send(&Report::Knows(replica.known()))?;
    let mut pack = tempfile::tempfile_in(&store.dir)?;
    loop {
        match link.receive().ok_or_else(|| Problem::stopped("the check"))? {
            Request::Offer(ids) => link.send(&Report::Lacks(replica.lacking(&ids)?))?,
            Request::Pack(piece) => pack.write_all(&BASE64_STANDARD.decode(piece)?)?,
            Request::EndOfPack => return replica.complete_with(pack, link.stop()),
            Request::Open(_) | Request::Run(_) => return Err(out_of_turn()),
        }
    }
}

/// Gives the job's check build output to start from, by running it on the target.
fn warm_up(executor: &LocalExecutor, job: &CheckJob, store: &Store) -> Result<()> {
    let target = &executor.0;
    let repo = target.project.repo()?;
    let tree = repo.tree_of(target.tip)?;
    let is_cold = || -> Result<bool> {
        Ok(match executor.build_cache(&job.check)? {
            BuildCache::Unused | BuildCache::Current => false,
            BuildCache::Empty => true,
            BuildCache::Behind => {
                match (executor.last_built(&job.check)?, repo.ancestor_at(target.tip, OLDEST_BUILD)) {
                    (Some(built), Some(oldest)) => !repo.contains(&built, &oldest)?,
                    _ => false,
                }
            }
        })
    };
    if job.tree == tree || !is_cold()? {
        return Ok(());
    }
    let _reserved = store.reserve(target.config.policy.definition(&job.check).as_str(), target.stop)?;
    if is_cold()? {
        executor.run(&CheckJob::new(tree, target.tip.clone(), job.check.clone()))?;
    }
    Ok(())
}
