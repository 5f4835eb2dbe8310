//! What the user says of an executor. A repository can set none of it.

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

/// What the usual engines' clients need, beyond what git and ssh get.
const ENGINE_VARIABLES: [&str; 4] = ["SLURM_*", "SRUN_*", "KUBECONFIG", "KRB5CCNAME"];

/// An `[executors.NAME]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Executor {
    /// A program and its arguments, which end in `supervisor worker`.
    pub command: Vec<String>,
    /// How many checks may run there at once.
    #[serde(default = "Executor::default_slots")]
    pub slots: NonZeroUsize,
    /// More variables for the command, which already gets those of ssh, Slurm and `kubectl`.
    #[serde(default)]
    pub env: Vec<String>,
    /// Whether its workers may have the files that `.worktreeinclude` names.
    #[serde(default)]
    pub ignored_files: bool,
    /// Whether you vouch that it confines each worker, which then uses no sandbox of the supervisor's.
    #[serde(default)]
    pub is_sandbox: bool,
    /// How long a worker may take to start, with any time in the cluster's queue.
    #[serde(default = "Executor::default_wait", with = "humantime_serde")]
    #[schemars(with = "Duration")]
    pub wait: Duration,
    /// How long each side waits for a heartbeat before it takes the other for lost.
    #[serde(default = "Executor::default_silence", with = "humantime_serde")]
    #[schemars(with = "Duration")]
    pub silence: Duration,
}

impl Executor {
    fn default_slots() -> NonZeroUsize {
        const { NonZeroUsize::new(8).unwrap() }
    }

    fn default_wait() -> Duration {
        Duration::from_mins(10)
    }

    fn default_silence() -> Duration {
        Duration::from_secs(20)
    }

    /// Patterns for those that its command gets.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.env.iter().map(String::as_str).chain(ENGINE_VARIABLES)
    }

    /// What is wrong with it, and the remedy.
    pub(super) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let is_sensible = |time: Duration| (Duration::from_secs(1)..=Duration::from_hours(24 * 30)).contains(&time);
        if self.command.first().is_none_or(|program| program.trim().is_empty()) {
            Some((
                "has an empty `command`",
                "Write it like `command = [\"ssh\", \"HOST\", \"supervisor\", \"worker\"]`.",
            ))
        } else if !is_sensible(self.wait) || !is_sensible(self.silence) {
            Some(("has a `wait` or `silence` that is out of range", "Give a time from \"1s\" to \"30d\"."))
        } else {
            None
        }
    }
}
