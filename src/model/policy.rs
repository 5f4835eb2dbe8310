//! What the gate demands, and how long the workflow may try.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Commands, Globs, Hash, Hook, NamedCommand, Placement, RoleName, Service, Usd};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Fetches dependencies. Its result is kept for as long as what it read stays the same.
    pub install: Option<String>,
    /// Prepares every checkout.
    pub setup: Option<String>,
    /// Patterns for the user's ignored files that builders and checks get copies of.
    pub included: Vec<String>,
    /// Absent when nothing was said; empty when the project wants none.
    pub checks: Option<Vec<Check>>,
    /// The steps of the project's CI that none of them stands for.
    pub uncovered: Vec<String>,
    pub reviewers: Vec<RoleName>,
    pub protected: Globs,
    /// That a change's tests fail without the rest of it.
    pub fail_before: Requirement,
    /// That they notice faults in its lines.
    pub mutants: Requirement,
    pub limits: Limits,
    pub sandbox: SandboxKind,
    /// Those that the user declares to be a sandbox themselves.
    pub sandboxing_executors: Vec<String>,
    /// Stands for the branches and tags that a check would see now. Known only where a result depends on them.
    pub refs: Option<Hash>,
}

impl Policy {
    pub fn checks(&self) -> &[Check] {
        self.checks.as_deref().unwrap_or_default()
    }

    /// Without a change's criteria and the user's hooks.
    pub fn own_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks().iter().filter(|check| check.origin == CheckOrigin::Project)
    }

    /// Those that the rules for tests apply to, and that trials take.
    pub fn test_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks().iter().filter(|check| check.may_run_tests())
    }

    /// The sandbox of ours that a check has at `placement`.
    pub fn sandbox_at(&self, placement: &Placement) -> SandboxKind {
        if placement.executor_is_sandbox { SandboxKind::None } else { self.sandbox }
    }

    /// Whether evidence counts that was made at `placement` in `sandbox`.
    pub fn accepts(&self, sandbox: SandboxKind, placement: &Placement) -> bool {
        let is_declared = |name: &String| placement.executor_is_sandbox && self.sandboxing_executors.contains(name);
        sandbox == self.sandbox || placement.executor.as_ref().is_some_and(is_declared)
    }

    /// The commands that run before a check or a builder.
    pub fn preparation(&self) -> Vec<&String> {
        self.install.iter().chain(&self.setup).collect()
    }

    /// Takes on `commands` for whatever is not set.
    pub fn adopt(&mut self, Commands { install, setup, checks }: &Commands) {
        self.install = self.install.take().or(install.clone());
        self.setup = self.setup.take().or(setup.clone());
        let check = |it: &NamedCommand| Check { optional: it.optional, ..Check::new(it.name.clone(), it.run.clone()) };
        self.checks.get_or_insert_with(|| checks.iter().map(check).collect());
    }
}

/// Whether a name or a command is evidently about running tests.
pub fn speaks_of_tests(text: &str) -> bool {
    has_any_word(text, "test tests pytest unittest nextest ctest jest vitest mocha ava rspec phpunit bats tox nox")
        || has_any_word(text, "e2e cypress playwright")
}

fn has_any_word(text: &str, words: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|word| words.split(' ').any(|it| it.eq_ignore_ascii_case(word)))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A name that no other check has.
    pub name: String,
    /// A command for `sh -c`, which passes with exit status 0.
    pub run: String,
    /// How long it may take.
    #[serde(default = "Check::default_timeout", with = "humantime_serde")]
    #[schemars(with = "Duration")]
    pub timeout: Duration,
    /// Tracked paths that it or its setup may change. Changing any other fails it. The edits are discarded.
    #[serde(default)]
    pub may_modify: Globs,
    /// The name of something that it needs for itself, such as a database. No two checks that name it run at once.
    pub exclusive: Option<String>,
    /// Directories of build output to start from, as this check left them on the target. Name one only if its tool
    /// notices changed and deleted sources.
    #[serde(default)]
    pub keep: Globs,
    /// `"host"` gives it this machine's network, once you have agreed with `supervisor trust`.
    #[serde(default)]
    pub network: CheckNetwork,
    /// A server that is started first, in the same sandbox, for `run` to probe. It ends with the check.
    pub server: Option<Server>,
    /// Whether its tests are counted and trials take it. By default they do, unless its name or command speaks of
    /// linting, formatting or types and not of tests.
    pub runs_tests: Option<bool>,
    /// The JUnit files that it writes, from which its tests are counted.
    #[serde(default)]
    pub report: Globs,
    /// Whether it is left out while it cannot run on the target, or fails there.
    #[serde(default)]
    pub optional: bool,
    /// The ports of this machine's loopback, and the absolute paths of sockets, that it may use once you have agreed
    /// with `supervisor trust`.
    #[serde(default)]
    pub connect: Vec<Service>,
    /// For a detected check, the project's tests. If it runs none of them, detection was wrong.
    #[serde(skip)]
    pub test_files: Globs,
    #[serde(skip)]
    pub origin: CheckOrigin,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CheckOrigin {
    #[default]
    Project,
    /// Of a plan.
    Criterion,
    Hook(Hook),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// A shell command that starts it.
    pub run: String,
    /// What shows that it is ready: a port that listens, an `http://` address that answers without an error (this needs
    /// curl), or a command that succeeds. The check fails if that holds before the server has started.
    pub ready: Ready,
    /// How long it may take to become ready.
    #[serde(default = "Server::default_timeout", with = "humantime_serde")]
    #[schemars(with = "Duration")]
    pub timeout: Duration,
}

impl Server {
    fn default_timeout() -> Duration {
        Duration::from_secs(120)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a port, an http:// address, or a command that succeeds once the server is ready")]
pub enum Ready {
    Port(std::num::NonZeroU16),
    Text(String),
}

/// What becomes of evidence that a change may well lack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    /// It is not tried.
    Off,
    /// The result is shown, and stops nothing.
    #[default]
    Report,
    /// A bad result is `check-failed`, which `approve` can let through.
    Require,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckNetwork {
    #[default]
    None,
    Host,
}

impl Check {
    pub fn new(name: String, run: String) -> Self {
        Self { name, run, timeout: Self::default_timeout(), ..Self::default() }
    }

    /// A mere linter or type checker could object to a trial's tree for reasons that say nothing of its tests.
    pub fn may_run_tests(&self) -> bool {
        const LINTERS: &str = "lint fmt format style clippy ruff eslint prettier biome flake8 pylint black isort gofmt \
                               vet shellcheck types typecheck typing typescript tsc tsd tstyche mypy pyright";
        // A script such as `test:types` checks only that.
        let is_a_lint = |word: &&str| {
            let kind = word.strip_prefix("test").filter(|rest| rest.starts_with([':', '-']));
            kind.is_some_and(|kind| has_any_word(kind, LINTERS))
        };
        let text = format!("{} {}", self.name, self.run);
        let names_tests = text.split_whitespace().filter(|word| !is_a_lint(word)).any(speaks_of_tests);
        let seems_to = names_tests || !self.report.patterns().is_empty() || !has_any_word(&text, LINTERS);
        self.origin == CheckOrigin::Project && !self.optional && self.runs_tests.unwrap_or(seems_to)
    }

    /// An optional check is counted only because it may be the one that runs a new test, as with all features on.
    pub fn is_counted(&self) -> bool {
        self.may_run_tests() || self.optional && self.origin == CheckOrigin::Project && self.surely_runs_tests()
    }

    /// Whether its settings or its command say so.
    pub fn surely_runs_tests(&self) -> bool {
        self.runs_tests.unwrap_or_else(|| speaks_of_tests(&self.run) || !self.report.patterns().is_empty())
    }

    pub fn default_timeout() -> Duration {
        Duration::from_secs(30 * 60)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub attempts: u32,
    pub session: Duration,
    pub silence: Duration,
    /// Retries in a row after a rate limit or an overload.
    pub retries: u32,
    /// Changes of one run at work at once.
    pub jobs: usize,
    /// Checks at once on this machine. Absent means one for each processor.
    pub checks: Option<usize>,
    /// For one run.
    pub budget: Usd,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            attempts: 3,
            session: Duration::from_secs(60 * 60),
            silence: Duration::from_secs(20 * 60),
            retries: 5,
            jobs: 4,
            checks: None,
            budget: Usd::DEFAULT_BUDGET,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    #[default]
    #[serde(alias = "bwrap")]
    Bubblewrap,
    None,
}
