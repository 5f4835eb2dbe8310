//! Running one job on a worker.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::connection::{Connection, out_of_turn};
use super::pool::{Lease, Worker};
use super::protocol::{Order, Report, Request};
use super::vetting;
use crate::checks::job::{BuildCache, CheckExecutor, CheckJob, CheckRun};
use crate::checks::target::Target;
use crate::model::{Check, CheckOrigin, CommitId, Hash};
use crate::os::HostCommand;
use crate::repo::{ObjectList, Outline};
use crate::{Problem, Result};

/// Of the commits and trees that a worker says it has, so many are looked at.
const MOST_KNOWN: usize = 100;

pub struct RemoteExecutor<'a> {
    target: &'a Target<'a>,
    lease: RefCell<Lease>,
}

impl<'a> RemoteExecutor<'a> {
    pub(super) fn new(target: &'a Target<'a>, lease: Lease) -> Self {
        Self { target, lease: RefCell::new(lease) }
    }

    fn order(&self, job: &CheckJob) -> Result<Order> {
        let Target { project, config, branch, tip, stop, .. } = *self.target;
        let repo = project.repo()?;
        let policy = &config.policy;
        let included = self.target.included()?;
        // One may have appeared since the executor was chosen.
        if !included.is_empty() && !self.lease.borrow().group.launch.settings.ignored_files {
            return Err(Problem::new("it may not have your ignored files", "Run the command again."));
        }
        Ok(Order {
            job: job.clone(),
            test_files: job.check.test_files.clone(),
            is_criterion: job.check.origin == CheckOrigin::Criterion,
            repository: project.id(),
            outline: repo.outline(branch, tip, &job.onto, &job.tree, stop)?,
            private: [repo.private_dirs()?, project.hidden()?].concat(),
            branch: repo.current_name(branch)?,
            tip: tip.clone(),
            install: policy.install.clone(),
            setup: policy.setup.clone(),
            setup_timeout: policy.limits.session,
            first_check: policy.own_checks().next().cloned(),
            included_patterns: policy.included.clone(),
            included,
        })
    }

    /// More than a worker can need: for the objects, for warming up, and for each way in which it repeats a job.
    fn longest(&self, job: &CheckJob) -> Duration {
        let setup = self.target.config.policy.limits.session.saturating_mul(3);
        let once = setup.saturating_add(job.check.timeout).saturating_add(job.rounds.within);
        once.saturating_mul(6).saturating_add(HostCommand::LONG_TIME_LIMIT).min(Duration::from_hours(24 * 365))
    }

    fn converse(&self, worker: &mut Worker, order: Order, job: &CheckJob) -> Result<CheckRun> {
        let Worker { connection, placement, .. } = worker;
        let _listener = connection.closed_by(self.target.stop);
        let live = self.target.live_log(&job.check.name)?;
        let began = Instant::now();
        let deadline = began + self.longest(job);
        let outline = order.outline.clone();
        connection.send(&Request::Run(Box::new(order)))?;
        let mut report = connection.receive(deadline)?;
        if let Report::Knows(known) = &report {
            self.send_objects(connection, &outline, &known[..known.len().min(MOST_KNOWN)], deadline)?;
            report = connection.receive(deadline)?;
        }
        while let Report::Output(lines) = &report {
            if let Some(live) = &live {
                live(&vetting::output(lines));
            }
            report = connection.receive(deadline)?;
        }
        let Report::Finished(run) = report else { return Err(out_of_turn()) };
        vetting::run(*run, job, placement.clone(), began.elapsed()).ok_or_else(out_of_turn)
    }

    fn send_objects(
        &self,
        connection: &mut Connection,
        outline: &Outline,
        known: &[String],
        deadline: Instant,
    ) -> Result<()> {
        let repo = self.target.project.repo()?;
        let needed = repo.objects_of(outline, known, self.target.stop)?;
        let lacking = if known.is_empty() { needed } else { lacking(connection, &needed, deadline)? };
        let mut sent = Ok(());
        repo.stream_pack(&lacking, self.target.stop, |piece| {
            if sent.is_ok() {
                sent = connection.send(&Request::Pack(BASE64_STANDARD.encode(piece)));
            }
        })?;
        sent.and_then(|()| connection.send(&Request::EndOfPack))
    }
}

/// A worker chooses only among what it is offered, so it cannot ask for any other object.
fn lacking(connection: &mut Connection, offer: &ObjectList, deadline: Instant) -> Result<ObjectList> {
    connection.send(&Request::Offer(offer.ids()))?;
    match connection.receive(deadline)? {
        Report::Lacks(positions) => Ok(offer.only_at(&positions)),
        _ => Err(out_of_turn()),
    }
}

impl CheckExecutor for RemoteExecutor<'_> {
    fn run(&self, job: &CheckJob) -> Result<CheckRun> {
        let order = self.order(job)?;
        let mut lease = self.lease.borrow_mut();
        let mut worker = lease.worker.take().ok_or_else(|| Problem::unforeseen("the worker has gone"))?;
        let run = self.converse(&mut worker, order, job);
        if self.target.stop.is_requested() {
            return Err(Problem::stopped("the check"));
        }
        // With no sandbox of ours around it, the job may have left anything behind for the next.
        if run.is_ok() && !worker.placement.executor_is_sandbox {
            lease.worker = Some(worker);
        }
        run
    }

    fn environment_id(&self) -> Result<Hash> {
        Ok(self.lease.borrow().environment.clone())
    }

    fn refs_id(&self, onto: &CommitId) -> Result<Hash> {
        self.target.refs_id(onto)
    }

    /// A worker sees to its own.
    fn build_cache(&self, _: &Check) -> Result<BuildCache> {
        Ok(BuildCache::Unused)
    }
}
