//! Choosing the agent that plays a role.

use crate::config::Config;
use crate::model::{Agent, Fallback, Hash, Role, RoleKind, RoleName};
use crate::os::Env;
use crate::{Problem, Result, agents, refuse, secrets};

/// The role with the first of its agents that is installed and logged in, and why any before it was passed over.
pub fn assign_agent(name: &RoleName, config: &Config, env: &Env) -> Result<(Role, Option<Problem>)> {
    let definition = config.role(name)?;
    let mut passed_over: Vec<Problem> = Vec::new();
    let servers = definition.mcp.iter().flatten().map(|name| Ok((name.clone(), config.mcp_server(name)?.clone())));
    let mcp = servers.collect::<Result<_>>()?;
    let prompt = definition.prompt.clone().unwrap_or_default();
    let kind = definition.kind.unwrap_or(RoleKind::Judge);
    // The effort that suits the user's own chats is too little to land a change on.
    let fit_effort = |preferred: Option<String>| match preferred.as_deref() {
        Some("xhigh" | "max") => preferred,
        _ if kind == RoleKind::Judge => Some("high".to_owned()),
        _ => preferred,
    };
    for agent_name in &definition.agents().unwrap_or_default() {
        let (mut agent, effort) = with_preferences(agent_name, config, env)?;
        agent.model = definition.model.clone().or(agent.model);
        // A role's model and effort were chosen for its own agent.
        let stand_in = |agent_name: String| {
            with_preferences(&agent_name, config, env).map(|(agent, effort)| Fallback {
                agent_name,
                agent,
                effort: fit_effort(effort),
            })
        };
        let fallback = agent.fallback.clone().filter(|name| name != agent_name).map(stand_in).transpose()?;
        match agents::locate(&agent, env).and_then(|_| agents::login(&agent, env)) {
            Err(problem) => passed_over.push(problem),
            Ok(_) => {
                let role = Role {
                    name: name.clone(),
                    about: definition.about.clone().unwrap_or_default(),
                    kind,
                    yields: definition.yields.unwrap_or_default(),
                    agent_name: agent_name.clone(),
                    agent,
                    effort: definition.effort.clone().or(fit_effort(effort)),
                    fallback,
                    prompt_sha256: Hash::of(&prompt),
                    prompt,
                    writes: definition.writes.clone().unwrap_or_default(),
                    must_fail: definition.must_fail == Some(true),
                    tools: definition.tools.clone().unwrap_or_default(),
                    web: definition.web == Some(true),
                    mcp,
                };
                return Ok((role, passed_over.into_iter().next()));
            }
        }
    }
    let (causes, remedies): (Vec<_>, Vec<_>) = passed_over.into_iter().map(|it| (it.cause, it.next)).unzip();
    let next = match &remedies[..] {
        [only] => only.clone(),
        several => format!("One of these is enough:\n- {}", several.join("\n- ")),
    };
    Err(Problem::new(format!("no agent can be the {name}: {}", causes.join("; ")), next))
}

/// A pinned role with any key that the journal kept out of its settings, as the configuration has them now.
pub fn unredacted(role: &Role, config: &Config, env: &Env) -> Result<Role> {
    let mut role = role.clone();
    let lacks_a_key = |settings: serde_json::Value| settings.to_string().contains(secrets::MARK);
    if lacks_a_key(serde_json::json!(role.agent)) {
        role.agent = Agent { model: role.agent.model, ..with_preferences(&role.agent_name, config, env)?.0 };
    }
    follow_endpoint(&mut role, config, env)?;
    for (name, server) in role.mcp.iter_mut().filter(|(_, server)| lacks_a_key(serde_json::json!(server))) {
        server.clone_from(config.mcp_server(name)?);
    }
    Ok(role)
}

/// Logins come from the shell and the files of today, so they must not go to an endpoint that was set up another day.
fn follow_endpoint(role: &mut Role, config: &Config, env: &Env) -> Result<()> {
    let Some(configured) = config.agent(&role.agent_name).ok().filter(|it| it.kind == role.agent.kind) else {
        return Ok(());
    };
    let today = agents::with_preferences(configured.clone(), env);
    if configured.base_url.is_none() && today.base_url != role.agent.base_url {
        let name = &role.name;
        let agent = &role.agent_name;
        refuse!(
            "the {name} started on another endpoint than {agent} is set up for now, so it gets no login",
            "Set the endpoint as it was, or as `base_url` under [agents] in your config.toml, and go on."
        );
    }
    role.agent.base_url = today.base_url;
    role.agent.api_key_env = today.api_key_env;
    Ok(())
}

/// An agent with the user's choices in its own program filled in, and the effort chosen there.
fn with_preferences(name: &str, config: &Config, env: &Env) -> Result<(Agent, Option<String>)> {
    let agent = agents::with_preferences(config.agent(name)?.clone(), env);
    let effort = agents::adapter(agent.kind).preferences(env).effort;
    Ok((agent, effort))
}
