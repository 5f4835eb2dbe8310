//! Trying each of the user's executors.

use std::time::Duration;

use crate::checks::{WorkerPool, no_place_for_checks};
use crate::config::{Config, Executor};
use crate::os::Env;
use crate::{Problem, Result, text};

/// The user is waiting, so a long queue is reported instead.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// Each finding with its subject, and whether any check could run at all.
pub fn examine(config: &Config, env: &Env) -> (Vec<(String, Result<String>)>, bool) {
    let runs_here = config.policy.limits.checks != Some(0);
    if config.executors.is_empty() && !runs_here {
        return (vec![("executors".to_owned(), Err(no_place_for_checks()))], false);
    }
    let pool = WorkerPool::default();
    let try_one = |name: &str, settings: &Executor| {
        let settings = Executor { wait: settings.wait.min(LONGEST_WAIT), ..settings.clone() };
        let platform = pool.probe(name, &settings, config, env)?.platform.unwrap_or_default();
        let sandbox = match settings.is_sandbox {
            true => "is declared to be the sandbox",
            false => &format!("has the sandbox `{}`", config.policy.sandbox),
        };
        Ok(format!("a worker on {platform} answers, and {sandbox}; {}", text::counted(settings.slots.get(), "slot")))
    };
    let findings: Vec<(String, Result<String>)> = std::thread::scope(|scope| {
        let tries = config.executors.iter().map(|(name, settings)| (name, scope.spawn(|| try_one(name, settings))));
        let ended = Vec::from_iter(tries).into_iter().map(|(name, thread)| (name, thread.join()));
        let or_crashed = |_| Err(Problem::unforeseen("trying it failed"));
        ended.map(|(name, outcome)| (format!("executor {name}"), outcome.unwrap_or_else(or_crashed))).collect()
    });
    pool.close();
    let can_run = runs_here || findings.iter().any(|(_, outcome)| outcome.is_ok());
    (findings, can_run)
}
