//! The seam between asking for a check and running it. Only plain data crosses it, so the two may be on different machines.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Check, CheckOutcome, CommitId, Hash, Placement, TreeId};
use crate::mutants::Mutant;
use crate::runners::{Selection, TestList};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckJob {
    pub tree: TreeId,
    /// The commit that the tree is a change to. Its git attributes apply.
    pub onto: CommitId,
    pub check: Check,
    /// Every file is to be written, with no shared checkout below.
    pub in_a_copy: bool,
    pub tests: Tests,
    pub rounds: Rounds,
    /// With any, the tests run once on each in turn, for as long as `rounds` allows.
    pub mutants: Vec<Mutant>,
}

impl CheckJob {
    /// For one run of the command as it is.
    pub fn new(tree: TreeId, onto: CommitId, check: Check) -> Self {
        Self { tree, onto, check, in_a_copy: false, tests: Tests::Uncounted, rounds: Rounds::ONCE, mutants: Vec::new() }
    }
}

/// Which tests a job is to run and name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tests {
    Uncounted,
    All,
    /// Where the runner can select.
    Only(Selection),
}

impl Tests {
    pub fn selection(&self) -> Option<&Selection> {
        if let Self::Only(selection) = self { Some(selection) } else { None }
    }
}

/// How often a counted command runs in its one checkout. The first round runs whatever the time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rounds {
    pub most: u32,
    pub within: Duration,
}

impl Rounds {
    pub const ONCE: Self = Self { most: 1, within: Duration::ZERO };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckRun {
    pub outcome: CheckOutcome,
    pub placement: Placement,
    pub log: String,
    pub duration: Duration,
    /// Whether anything in it asked git about commits, branches or tags.
    pub has_read_history: bool,
    /// Whether one of its commands ran out of time.
    pub has_timed_out: bool,
    /// The commit message as the `commit-msg` hook left it.
    pub message: Option<String>,
    /// Why some of its setup's connections were not made, as sentences for the user.
    pub refused_connections: Vec<String>,
    /// The tests of each round that could be counted.
    pub rounds: Vec<TestList>,
    /// For each of the job's mutants.
    pub fates: Vec<Fate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Noticed,
    Unnoticed,
    /// There was no time, it did not compile, or its line is known already not to be held.
    Untried,
}

impl CheckRun {
    pub fn tests(&self) -> Option<&TestList> {
        self.rounds.last()
    }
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

    /// Changes with the branches and tags that a check on `onto` would see.
    fn refs_id(&self, onto: &CommitId) -> Result<Hash>;

    /// A run on the target itself renews it.
    fn build_cache(&self, check: &Check) -> Result<BuildCache>;
}
