//! A git hook of the user's, as plain data that a sandbox can be given.

use std::collections::BTreeMap;

use super::{Check, CheckOrigin};

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub name: &'static str,
    /// From the root, if the user's hooks are in their checkout.
    pub dir: Option<String>,
    /// The hook, and what it calls beside it, by their paths in that directory.
    pub files: BTreeMap<String, Vec<u8>>,
    /// For `commit-msg`.
    pub commit: Option<ProposedCommit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProposedCommit {
    pub branch: String,
    pub message: String,
}

impl Hook {
    pub const PRE_COMMIT: &str = "pre-commit";
    pub const COMMIT_MSG: &str = "commit-msg";

    pub fn check_name(hook: &str) -> String {
        format!("{hook} hook")
    }

    pub fn into_check(self) -> Check {
        let check = Check::new(Self::check_name(self.name), format!("git hook run {}", self.name));
        Check { origin: CheckOrigin::Hook(self), ..check }
    }
}

impl Check {
    pub fn hook(&self) -> Option<&Hook> {
        if let CheckOrigin::Hook(hook) = &self.origin { Some(hook) } else { None }
    }

    /// What it judges, if it is the `commit-msg` hook.
    pub fn commit_to_vet(&self) -> Option<&ProposedCommit> {
        self.hook()?.commit.as_ref()
    }
}
