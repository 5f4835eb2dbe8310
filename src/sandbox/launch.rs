//! A job with all that was worked out for it, as a back end gets it.

use std::process::Command;

use super::caches::Cache;
use super::limits::Limits;
use super::network::Gateway;
use super::registries::Registries;
use super::visibility::Mounts;
use super::{Job, SandboxDirs};
use crate::os::Vars;

pub struct Launch<'a> {
    pub dirs: &'a SandboxDirs,
    pub job: Job,
    /// The job's own variables go on top of these.
    pub vars: Vars,
    pub mounts: &'a Mounts,
    pub registries: &'a Registries,
    pub caches: &'a [Cache],
    pub limits: Limits,
    pub shares_network: bool,
    pub gateway: Option<Gateway>,
}

impl Launch<'_> {
    /// Gives `command`, whose last word is the job's program, its arguments, directory and environment.
    pub fn complete(&self, command: &mut Command) {
        command.args(&self.job.args).current_dir(&self.dirs.work).env_clear().envs(&self.vars).envs(&self.job.vars);
    }
}
