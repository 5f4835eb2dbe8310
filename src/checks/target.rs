//! One commit of a target on this machine: what its checks and its builders' worktrees are set up from.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use super::live_log::{LiveLog, TranscriptWriter};
use crate::Result;
use crate::config::Config;
use crate::model::{ChangeName, CommitId, Hash};
use crate::os::Stop;
use crate::project::{Included, Project};

#[derive(Clone)]
pub struct Target<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub branch: &'a str,
    /// It alone may leave anything for later checks.
    pub tip: &'a CommitId,
    /// The change whose watchers see the output as it comes.
    pub watched_as: Option<&'a ChangeName>,
    pub stop: &'a Stop,
    refused_connections: RefCell<Vec<String>>,
    environment: OnceCell<Hash>,
    /// On a worker, the ignored files that came with the job, and where its output goes.
    from_supervisor: Option<(Included, LiveLog)>,
}

impl<'a> Target<'a> {
    pub fn new(project: &'a Project, config: &'a Config, branch: &'a str, tip: &'a CommitId, stop: &'a Stop) -> Self {
        Self {
            project,
            config,
            branch,
            tip,
            watched_as: None,
            stop,
            refused_connections: RefCell::default(),
            environment: OnceCell::new(),
            from_supervisor: None,
        }
    }

    pub fn watched_as(self, name: &'a ChangeName) -> Self {
        Self { watched_as: Some(name), ..self }
    }

    pub fn on_worker(self, included: Included, output: LiveLog) -> Self {
        Self { from_supervisor: Some((included, output)), ..self }
    }

    /// Nothing if nobody can watch.
    pub(super) fn live_log(&self, title: &str) -> Result<Option<LiveLog>> {
        let Some(change) = self.watched_as else { return Ok(self.from_supervisor.as_ref().map(|it| it.1.clone())) };
        let writer = TranscriptWriter::join(&self.project.journal_dir, change, title)?;
        Ok(Some(Arc::new(move |lines| writer.write(lines))))
    }

    /// Changes with the branches and tags that a check on `onto` would see.
    pub(super) fn refs_id(&self, onto: &CommitId) -> Result<Hash> {
        Ok(self.project.repo()?.shown_refs(self.branch, self.tip, onto)?.id())
    }

    /// Changes with anything on this machine that could change an outcome. One check asks for it many times.
    pub(super) fn environment_id(&self, find: impl FnOnce() -> Result<Hash>) -> Result<Hash> {
        match self.environment.get() {
            Some(known) => Ok(known.clone()),
            None => find().map(|found| self.environment.get_or_init(|| found).clone()),
        }
    }

    pub(super) fn included(&self) -> Result<Included> {
        match &self.from_supervisor {
            Some((included, _)) => Ok(included.clone()),
            None => Included::read(&self.project.repo()?, &self.config.policy),
        }
    }

    pub(super) fn note_refused_connections(&self, sentences: Vec<String>) {
        self.refused_connections.borrow_mut().extend(sentences);
    }

    /// Those of all its commands since this was last asked.
    pub fn take_refused_connections(&self) -> Vec<String> {
        self.refused_connections.take()
    }
}
