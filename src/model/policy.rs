//! What the gate demands, and how long the workflow may try.

use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use super::{Hash, RoleName};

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
            serde_json::json!([self.setup, check.run, check.timeout.as_millis() as u64, check.may_modify.patterns]);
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
}

impl Check {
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
}

impl Default for Limits {
    fn default() -> Self {
        Self { attempts: 3, session: Duration::from_secs(60 * 60), silence: Duration::from_secs(20 * 60), retries: 5 }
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

/// Patterns on paths from the repository's root. One that matches a directory covers all that is in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: Vec<String>, ignore_case: bool) -> Result<Self, globset::Error> {
        let mut set = GlobSet::builder();
        for pattern in &patterns {
            let rooted = pattern.trim_start_matches("./").trim_matches('/');
            let rooted = if matches!(rooted, "" | ".") { "**" } else { rooted };
            for glob in [rooted, &format!("{rooted}/**")] {
                set.add(GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignore_case).build()?);
            }
        }
        Ok(Self { patterns, set: set.build()? })
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn covers(&self, path: &str) -> bool {
        self.set.is_match(path)
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        Self::new(patterns, false)
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_cover_directories_and_awkward_names() {
        let globs = Globs::try_from(["./src/", "*.md", "**/.envrc"].map(String::from).to_vec()).unwrap();
        for path in ["src/a/b.rs", "src/line\nbreak", "a.md", "a\nb/.envrc"] {
            assert!(globs.covers(path), "{path}");
        }
        for path in ["srcs/a", "docs/a.md"] {
            assert!(!globs.covers(path), "{path}");
        }
    }
}
