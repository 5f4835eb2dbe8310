//! The seam between asking for a check and running it. Only plain data crosses it, so the two may be on different machines.

use std::time::Duration;

use crate::Result;
use crate::model::{Check, CheckOutcome, CommitId, Hash, TreeId};

#[derive(Clone, Debug)]
pub struct CheckJob {
    pub tree: TreeId,
    /// The commit that the tree is a change to. Its git attributes apply.
    pub onto: CommitId,
    pub check: Check,
    /// Every file is to be written, with no shared checkout below.
    pub in_a_copy: bool,
}

#[derive(Clone, Debug)]
pub struct CheckRun {
    pub outcome: CheckOutcome,
    pub log: String,
    pub duration: Duration,
    /// Whether anything in it asked git about commits, branches or tags.
    pub has_read_history: bool,
    /// The commit message as the `commit-msg` hook left it.
    pub message: Option<String>,
    /// Why some of its setup's connections were not made, as sentences for the user.
    pub refused_connections: Vec<String>,
}

/// The build output that a check would start from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildCache {
    /// The check keeps none.
    Unused,
    Empty,
    /// It is of an earlier commit of the target.
    Behind,
    Current,
}

/// Runs checks for one commit of a target, with that commit's `install` and `setup`.
pub trait CheckExecutor {
    /// A failure of the executor itself is an error, and never an outcome. So is a stop.
    fn run(&self, job: &CheckJob) -> Result<CheckRun>;

    /// Changes with anything on the executor's side that could change an outcome.
    fn environment_id(&self) -> Result<Hash>;

    /// Changes with what git would tell a check on `onto` of its history.
    fn history_id(&self, onto: &CommitId) -> Result<Hash>;

    /// A run on the target itself renews it.
    fn build_cache(&self, check: &Check) -> Result<BuildCache>;
}
