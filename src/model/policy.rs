//! What the gate demands, and how long the workflow may try.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Globs, Hash, RoleName};

#[derive(Clone, Debug)]
pub struct Policy {
    /// `install`, then `setup`: commands that prepare a checkout.
    pub setup: Vec<String>,
    /// Absent when nothing was said; empty when the project wants none.
    pub checks: Option<Vec<Check>>,
    pub reviewers: Vec<RoleName>,
    pub protected: Globs,
    pub limits: Limits,
    pub sandbox: SandboxKind,
}

impl Policy {
    pub fn checks(&self) -> &[Check] {
        self.checks.as_deref().unwrap_or_default()
    }

    /// Everything that decides what running `check` means.
    pub fn definition(&self, check: &Check) -> Hash {
        let parts =
            serde_json::json!([self.setup, check.run, check.timeout.as_millis() as u64, check.may_modify.patterns()]);
        Hash::of(parts.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    pub run: String,
    #[serde(default = "Check::default_timeout", with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(default)]
    pub may_modify: Globs,
    /// Something that it needs for itself, such as a database. No two checks that name it run at once.
    pub exclusive: Option<String>,
}

impl Check {
    pub fn new(name: String, run: String) -> Self {
        Self { name, run, timeout: Self::default_timeout(), may_modify: Globs::default(), exclusive: None }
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
    /// Checks at once. Absent means one for each processor.
    pub checks: Option<usize>,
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
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    #[default]
    #[serde(alias = "bwrap")]
    Bubblewrap,
    None,
}
