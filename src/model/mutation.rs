//! Whether a change's own tests notice small faults in the lines that it wrote.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Hash, SandboxKind};
use crate::text;

/// It is a fact about the diff, and outlasts a move of the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MutationResult {
    pub digest: Digest,
    /// Of all the checks that run tests.
    pub definition: Hash,
    pub sandbox: SandboxKind,
    #[serde(flatten)]
    pub score: MutationScore,
    pub millis: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MutationScore {
    /// The changed lines in which a fault can be made.
    pub lines: usize,
    pub tried_lines: usize,
    /// The faults that the tests ran on. One that did not compile is not among them.
    pub tried: usize,
    pub unheld: Vec<UnheldLine>,
    /// The source files for whose changes there is no new or edited test.
    pub untested: Vec<String>,
}

/// A line with a fault that no test noticed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnheldLine {
    pub path: String,
    pub line: u32,
    /// As in "`>` became `<=`".
    pub fault: String,
}

impl MutationScore {
    pub fn has_news(&self) -> bool {
        self.lines > 0 || !self.untested.is_empty()
    }

    pub fn has_gaps(&self) -> bool {
        !self.unheld.is_empty() || !self.untested.is_empty()
    }
}

impl std::fmt::Display for MutationScore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let faults = text::counted(self.tried, "fault");
        let extent =
            format!("{faults} tried, in {} of {}", self.tried_lines, text::counted(self.lines, "changed line"));
        let places = text::listed(self.unheld.iter().map(|it| format!("{}:{}", it.path, it.line)));
        let mut parts = match (self.lines, self.tried) {
            (0, _) => Vec::new(),
            (_, 0) => vec!["no fault could be tried in the changed lines".to_owned()],
            _ if places.is_empty() => vec![format!("the change's tests hold its lines ({extent})")],
            _ => vec![format!("the change's tests do not hold {places} ({extent})")],
        };
        if !self.untested.is_empty() {
            parts.push(format!("the change has no test for {}", text::listed(&self.untested)));
        }
        f.write_str(&parts.join("; "))
    }
}
