//! What a setup consists of.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Automation, front_matter};
use crate::Problem;

/// The skill that hands work to us. It is of no use in a sandbox.
pub const OWN_SKILL: &str = "supervisor";

#[derive(Default)]
pub struct Setup {
    /// By their paths in the agent's home.
    pub files: BTreeMap<String, Vec<u8>>,
    pub definitions: Vec<Definition>,
    /// Directories in the agent's home.
    pub plugins: Vec<String>,
    /// Rules on what it may not do, in the program's own form.
    pub deny: Vec<String>,
    /// The part of the program's settings that only sets a style.
    pub settings: Map<String, Value>,
    /// As much of the project's as the user has agreed to.
    pub automation: Automation,
    /// The main files of definitions that the user has turned off, by their real paths.
    pub turned_off: Vec<PathBuf>,
    pub left_out: Vec<Problem>,
}

/// One skill, command, subagent or file of rules.
pub struct Definition {
    pub holds: Holds,
    /// What a task calls it by.
    pub name: String,
    /// Its main file, among [`Setup::files`].
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holds {
    /// Each is a directory.
    Skills,
    Commands,
    Subagents,
    /// On which commands may run.
    Rules,
}

impl Setup {
    pub fn has(&self, holds: Holds) -> bool {
        self.definitions.iter().any(|definition| definition.holds == holds)
    }

    pub fn text_of(&self, definition: &Definition) -> String {
        let content = self.files.get(&definition.path).map(Vec::as_slice).unwrap_or_default();
        crate::text::as_saved(content)
    }

    /// What it says of itself, in a line.
    pub fn description_of(&self, definition: &Definition) -> String {
        front_matter::description(&self.text_of(definition))
    }

    pub fn leave_out(&mut self, what_and_why: impl Into<String>, next: impl Into<String>) {
        self.left_out.push(Problem::new(what_and_why.into(), next.into()));
    }
}
