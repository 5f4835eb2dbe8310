//! Commands for a project that has no file of its own: detected ones, or those that a plan proposes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// A shell command that fetches the dependencies.
    pub install: Option<String>,
    /// A shell command that prepares each checkout, after `install`.
    pub setup: Option<String>,
    /// The checks. At least one must not be optional.
    pub checks: Vec<NamedCommand>,
}

/// A check with none of the settings that could give it more rights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedCommand {
    /// A name that no other check has.
    pub name: String,
    /// A shell command, which passes with exit status 0.
    pub run: String,
    /// Whether it is left out while it cannot run on the target, or fails there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl NamedCommand {
    pub fn new(name: impl Into<String>, run: impl Into<String>) -> Self {
        Self { name: name.into(), run: run.into(), optional: false }
    }
}

impl Commands {
    /// It would be stored redacted, and what then ran would be another command.
    pub const HOLDS_A_SECRET: &str =
        "a command holds what looks like a key or token; leave it out, or pass it through `sandbox.env`";

    pub fn fault(&self, holds_secret: fn(&str) -> bool) -> Option<&'static str> {
        let is_sound = |(position, check): (usize, &NamedCommand)| {
            let is_first = self.checks[..position].iter().all(|earlier| earlier.name != check.name);
            is_first && !check.name.trim().is_empty() && !check.run.trim().is_empty()
        };
        if self.checks.iter().all(|check| check.optional) || !self.checks.iter().enumerate().all(is_sound) {
            return Some("`commands` needs at least one check, each with a command and a name of its own");
        }
        if holds_secret(&self.to_string()) {
            return Some(Self::HOLDS_A_SECRET);
        }
        // The user is shown them in one question, which must not be cut short.
        (self.to_string().len() > 1500).then_some("`commands` is longer than 1500 bytes")
    }
}

impl std::fmt::Display for Commands {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let steps = [("install", &self.install), ("setup", &self.setup)];
        let steps = steps.into_iter().filter_map(|(step, run)| Some(format!("{step} `{}`", run.as_ref()?)));
        let checks = self.checks.iter().map(|NamedCommand { name, run, optional }| {
            format!("{}check {name} `{run}`", if *optional { "optional " } else { "" })
        });
        f.write_str(&steps.chain(checks).collect::<Vec<_>>().join("; "))
    }
}
