//! A CI job, whichever service runs it.

use serde_json::Value;

use crate::config::detect::files::Files;
use crate::config::detect::shell::{self, Command};
use crate::config::detect::vocabulary::VOCABULARY;

/// A larger file is not parsed.
const LARGEST_FILE: usize = 512 * 1024;

pub struct Job {
    /// The name of the file that it is in.
    pub file: String,
    pub steps: Vec<Step>,
}

pub enum Step {
    Run {
        command: Command,
        obstacle: Option<Obstacle>,
    },
    /// Something whose commands are not in the repository, such as an action.
    Opaque(String),
}

/// Why a step cannot become a check, whatever its command.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Secret,
    OtherSystem,
    /// It depends on values that only CI has.
    Expression,
}

impl Job {
    pub fn unreadable(file: &str) -> Self {
        Self { file: file.to_owned(), steps: vec![Step::Opaque("the whole file, which cannot be parsed".to_owned())] }
    }

    /// Its steps, one on each line.
    pub fn text(&self) -> String {
        let lines = self.steps.iter().map(|step| match step {
            Step::Run { command, .. } => command.text.as_str(),
            Step::Opaque(name) => name.as_str(),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// A step for each command of `script`. Of `variables`, the last of a name counts.
pub fn steps(script: &str, dir: &str, variables: &[(String, String)], obstacle: Option<Obstacle>) -> Vec<Step> {
    let with_variables = |mut command: Command| {
        command.variables.splice(..0, variables.iter().cloned());
        Step::Run { command, obstacle }
    };
    shell::parse(script, dir).into_iter().map(with_variables).collect()
}

/// Whether a job of this name is there to deploy or publish.
pub fn is_for_deploying(name: &str) -> bool {
    let mut checking = VOCABULARY.kinds.iter().filter(|kind| !kind.is_build);
    VOCABULARY.deployments.has_part_of(name) && !checking.any(|kind| kind.words.has_part_of(name))
}

pub fn names_another_system(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["windows", "macos"].iter().any(|name| text.contains(name))
        && !["ubuntu", "linux"].iter().any(|name| text.contains(name))
}

/// The mapping in a YAML file. Of several documents it is the last, since GitLab's may start with a header.
pub fn read_yaml(files: &Files, path: &str) -> Option<Value> {
    let text = files.text(path);
    if text.len() > LARGEST_FILE {
        return None;
    }
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
    };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options).ok()?;
    // A file that is all comments has no jobs.
    documents.pop().map_or(Some(Value::Null), |document| document.is_object().then_some(document))
}

/// A string as it is, nothing for null, and anything else as JSON.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of a list, or the value itself.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}
