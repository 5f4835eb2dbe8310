use serde_json::json;

use super::{Context, Exit, output};
use crate::view::Tone;
use crate::{Result, text};

/// List the roles and routes, as they are configured
///
/// With --json: `roles`, `routes` and `default_route`. For one role: `name` and `prompt`.
#[derive(clap::Args)]
pub struct Args {
    /// Print this role's prompt
    role: Option<String>,
    /// As they are under this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let config = project.config_with_profile(&project.checked_out_target()?, args.profile.as_deref())?;
    if let Some(name) = args.role {
        let prompt = config.role(&crate::model::RoleName::new(&name))?.prompt.clone().unwrap_or_default();
        return context
            .report(&json!({"name": name, "prompt": prompt}), || text::inert(prompt.trim_end()))
            .map(|()| Exit::Done);
    }
    let describe = |(name, role): (_, &crate::config::RoleSettings)| {
        json!({
            "name": name, "kind": role.kind, "about": role.about, "agents": role.agents(), "model": role.model, "effort": role.effort,
            "writes": role.writes, "tools": role.tools, "web": role.web.unwrap_or(false), "mcp": role.mcp,
        })
    };
    let roles: Vec<_> = config.roles.iter().map(describe).collect();
    context.report(&json!({"roles": roles, "routes": config.routes, "default_route": config.default_route}), || {
        let row = |(name, role): (&crate::model::RoleName, &crate::config::RoleSettings)| {
            let agent = [role.agents().map(|agents| agents.join(" or ")), role.model.clone(), role.effort.clone()];
            let kind = role.kind.map(|kind| kind.to_string()).unwrap_or_default();
            [
                name.to_string(),
                kind,
                agent.into_iter().flatten().collect::<Vec<_>>().join(", "),
                role.about.clone().unwrap_or_default(),
            ]
            .map(|cell| text::inline(&cell))
        };
        let route = |(name, roles): (&String, &Vec<_>)| {
            let mark = if *name == config.default_route {
                output::style(Tone::Quiet).apply_to(" (default)").to_string()
            } else {
                String::new()
            };
            [text::inline(name) + &mark, text::inline(&text::listed(roles))]
        };
        let tables = [
            output::table(["ROLE", "KIND", "AGENT", "DOES"], config.roles.iter().map(row)),
            output::table(["ROUTE", "ROLES"], config.routes.iter().map(route)),
        ];
        tables.join("\n\n")
    })?;
    Ok(Exit::Done)
}
