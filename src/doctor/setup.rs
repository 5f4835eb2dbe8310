//! What a builder has of the user's and the project's setup, and what is left out.

use crate::agents::setup::{Holds, Setup, Sources};
use crate::config::{Config, DEFAULT_WRITER};
use crate::model::{RoleKind, RoleName};
use crate::project::Project;
use crate::request::roles::assign_agent;
use crate::{Problem, Result, agents, text};

/// A line on what it has, and a problem for each thing that it lacks. Nothing, if there is no setup or no builder.
pub fn examine(project: &Project, target: &str, config: &Config) -> Result<Vec<Result<String>>> {
    let env = &project.env;
    let Ok((builder, _)) = assign_agent(&RoleName::new(DEFAULT_WRITER), config, env) else { return Ok(Vec::new()) };
    let adapter = agents::adapter(builder.agent.kind);
    let repo = project.repo()?;
    let sources = Sources { repo: &repo, tip: &repo.tip(target)?, env };
    // What lacks consent is reported with the project.
    let mut setup = Setup::gather(adapter, RoleKind::Writer, &sources, &config.consent.asked)?;

    let servers = adapter.users_servers(env, &project.root);
    let unnamed = text::listed(servers.keys().filter(|name| !builder.mcp.contains_key(*name)));
    if !unnamed.is_empty() {
        setup.left_out.push(Problem::new(
            format!("your MCP servers {unnamed}: the role does not name them"),
            "List those that it may use as `mcp` under [roles.builder] in your config.toml.",
        ));
    }
    let setup_in_use = Setup::gather(adapter, RoleKind::Writer, &sources, &config.consent.given)?;
    let has = summary(&setup_in_use).map(|has| Ok(format!("{} builds with {has}", builder.agent_name)));
    let lacks = setup.left_out.into_iter().map(|it| Err(Problem { cause: format!("left out: {}", it.cause), ..it }));
    Ok(has.into_iter().chain(lacks).collect())
}

fn summary(setup: &Setup) -> Option<String> {
    let defined = |holds| setup.definitions.iter().filter(|it| it.holds == holds).count();
    let counts = [
        (defined(Holds::Skills), "skill"),
        (defined(Holds::Commands), "command"),
        (defined(Holds::Subagents), "subagent"),
        (defined(Holds::Rules), "rules file"),
        (setup.deny.len(), "deny rule"),
        (setup.automation.hooks.len(), "hooked event"),
        (setup.automation.vars.len(), "variable"),
        (setup.automation.servers.len(), "project server"),
    ];
    let parts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::counted(count, noun));
    Some(text::listed(parts)).filter(|parts| !parts.is_empty())
}
