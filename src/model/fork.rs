//! How runs are related: a fork starts from a point in another's history, and siblings start from the same one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, Conflict, Finding, RoleName, RunSummary, Stream, StreamId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fork {
    pub from_run: StreamId,
    pub from_change: ChangeName,
    pub attempt: u32,
    /// The one that is played differently.
    pub role: RoleName,
    /// Its files are to be judged as they are, before any builder's turn.
    pub is_built: bool,
    /// What stood against those files, the findings under new ids.
    pub findings: Vec<Finding>,
    pub conflicts: Vec<Conflict>,
}

/// A run's place in a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sibling {
    /// The comparison's first run. Absent in that one.
    pub eldest: Option<StreamId>,
    /// Its configuration, as `--agents` spells it.
    pub variant: String,
}

impl Stream {
    pub fn sibling(&self) -> Option<&Sibling> {
        self.run.as_ref()?.sibling.as_ref()
    }

    /// A comparison goes by the id of its first run.
    pub fn comparison(&self) -> Option<&StreamId> {
        self.sibling().map(|it| it.eldest.as_ref().unwrap_or(&self.id))
    }
}

impl RunSummary {
    /// Those of `runs` that belong to `comparison`.
    pub fn siblings(runs: &[Self], comparison: &StreamId) -> Vec<StreamId> {
        runs.iter().filter(|run| run.comparison.as_ref() == Some(comparison)).map(|run| run.id.clone()).collect()
    }
}
