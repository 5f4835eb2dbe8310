//! A run that starts from a point in another's history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeName, Conflict, Finding, RoleName, StreamId};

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
