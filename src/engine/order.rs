//! A request for a change, checked in full before anything is made.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cast::cast;
use crate::model::*;
use crate::project::Project;
use crate::{Problem, Result, config, refuse, workflow};

/// In bytes, follow-ups included. Codex takes 1 MiB, and a prompt holds more than the task.
pub const LONGEST_TASK: usize = 768 << 10;

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Made from the task when absent.
    pub(super) name: Option<ChangeName>,
    pub(super) task: String,
    pub(super) owns: Globs,
    pub(super) target: String,
    /// Absent for a hand-made change.
    pub(super) run: Option<Run>,
    pub(super) notices: Vec<String>,
}

pub struct RunOptions {
    pub route: String,
    pub land: bool,
    pub interactive: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { route: "build".to_owned(), land: false, interactive: false }
    }
}

impl Order {
    pub fn by_hand(
        project: &Project,
        name: Option<&str>,
        task: String,
        owns: Vec<String>,
        target: Option<String>,
    ) -> Result<Self> {
        check_length(task.len())?;
        let name = name.map(ChangeName::parse).transpose()?;
        let owns = scope(project, owns).map_err(|fault| {
            Problem::new(format!("--own: {fault}"), "Give a path or a glob from the repository's root, like `src/**`.")
        })?;
        let target = project.target(target)?;
        let notices = Vec::from_iter(project.config_notice(&target)?);
        let order = Self { name, task, owns, target, run: None, notices };
        project.config(&order.target).map_err(|problem| order.with_notices(problem))?;
        Ok(order)
    }

    /// The user may have mended their copy of the project's file, and not know that it takes a commit.
    fn with_notices(&self, problem: Problem) -> Problem {
        let notes: String = self.notices.iter().map(|notice| format!("\nNote that {notice}.")).collect();
        Problem { next: problem.next + &notes, ..problem }
    }

    /// Hands the order to agents.
    pub fn into_run(mut self, project: &Project, options: RunOptions) -> Result<Self> {
        if self.task.trim().is_empty() {
            refuse!("the task is empty", "Say what to do, like `supervisor run \"fix the off-by-one in pager.rs\"`.");
        }
        let config = project.config(&self.target)?;
        let names = config::route(&options.route)?;
        if config.policy.checks.is_none() {
            return Err(self.with_notices(workflow::no_checks()));
        }
        project.sandbox(&config)?;
        let mut roles = Vec::new();
        for name in names.iter().chain(&config.policy.reviewers) {
            let (role, passed_over) = cast(name, &config, &project.env)?;
            if let Some(Problem { cause, next }) = passed_over {
                self.notices
                    .push(format!("{} is the {name}, in a separate session, because {cause}. {next}", role.agent_name));
            }
            if options.interactive && role.kind == RoleKind::Writer && role.agent.kind == AgentKind::Command {
                refuse!(
                    "the {name} is a `command` agent, which has no interface to step into",
                    "Leave out --interactive, or make Claude Code or Codex the {name}."
                );
            }
            roles.push(role);
        }
        if config.policy.sandbox == SandboxKind::None {
            self.notices.push("the sandbox is off: agents and checks run with all of your rights".to_owned());
        }
        if config.policy.checks().is_empty() && config.policy.reviewers.is_empty() {
            self.notices.push("the project has no checks and no reviewers, so nothing tests this change".to_owned());
        }
        Ok(Self {
            run: Some(Run { route: options.route, roles, land: options.land, interactive: options.interactive }),
            ..self
        })
    }
}

/// Refuses a pattern that could match nothing, or by accident everything, before attempts are spent on it.
fn scope(project: &Project, patterns: Vec<String>) -> Result<Globs, String> {
    for pattern in &patterns {
        let leaves_the_root =
            pattern.split('/').any(|part| part == "..") || Path::new(pattern).starts_with(&project.root);
        if pattern.trim().is_empty() || pattern.starts_with('!') || leaves_the_root {
            return Err(format!("`{pattern}` is empty, negated, or not relative to the repository's root"));
        }
    }
    Globs::try_from(patterns).map_err(|error| error.to_string())
}

pub(super) fn check_length(bytes: usize) -> Result<()> {
    let limit = LONGEST_TASK >> 10;
    if bytes > LONGEST_TASK {
        refuse!(
            "the task is longer than the limit of {limit} KiB",
            "Commit the long part as a file, and name it in the task."
        );
    }
    Ok(())
}
