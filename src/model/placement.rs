//! Where a check ran.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Hash;

/// Older evidence has none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// Absent for the supervisor's own machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    /// The operating system and the processor, as in `linux-x86_64`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// The user has declared that the executor confines its worker, which used no sandbox of ours.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executor_is_sandbox: bool,
    /// Stands for the worker's platform, toolchains and programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker_environment: Option<Hash>,
}

impl Placement {
    /// As in "on cluster, linux-x86_64". Nothing for this machine.
    pub fn elsewhere(&self) -> Option<String> {
        let platform = self.platform.as_deref().unwrap_or_default();
        let caveat = if self.executor_is_sandbox { ", declared to be the sandbox" } else { "" };
        self.executor.as_ref().map(|name| crate::text::inline(&format!("on {name}, {platform}{caveat}")))
    }
}
