//! Any agent that speaks the Agent Client Protocol on its stdin and stdout.

mod client;
mod failure;
mod hidden;
mod preset;
mod reply;
mod updates;

use serde_json::{Value, json};

use super::adapter::{Adapter, Capabilities, Invocation, StartRequest};
use super::login::Login;
use super::schemas::{self, Strictness};
use crate::config::ACP;
use crate::model::{Agent, McpServer};
use crate::os::{Env, Vars};
use crate::{Result, refuse, text};
use client::{Client, Task};

/// Of the hidden paths that an agent is told of.
const MOST_NAMED: usize = 30;

pub struct Acp;

impl Adapter for Acp {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_interface: false, prints_plain_text: false, reports_end_of_turn: true }
    }

    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        match ACP.preset_of(agent) {
            Some(preset) => preset::login(preset, agent, env),
            None => Ok(Login::configured(agent, env, None)?.unwrap_or_default()),
        }
    }

    fn variables(&self, _env: &Env) -> Vec<String> {
        ACP.presets.values().flat_map(|preset| &preset.logins).map(|login| login.key.clone()).collect()
    }

    fn invocation(&self, request: &StartRequest) -> Result<Invocation> {
        let agent = &request.role.agent;
        let covered = hidden::paths_in(request.checkout)?;
        if let Some(path) = covered.first().filter(|_| !request.is_confined) {
            let (name, path) = (&request.role.agent_name, path.display());
            refuse!(
                "`{name}` could load {path} from the change, and only the sandbox can hide it",
                "Turn the sandbox on, or give the role to Claude Code or Codex."
            );
        }
        let hidden: Vec<_> = covered.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let task = Task {
            id: request.session.to_string(),
            cwd: request.work.clone(),
            servers: request.mcp.iter().map(|(name, it)| server(name, it, request.server_vars)).collect(),
            resume: request.resume.map(str::to_owned),
            prompt: prompt(request, &hidden),
            model: agent.model.clone(),
            effort: request.role.effort.clone(),
            error_prefix: ACP.preset_of(agent).and_then(|preset| preset.error_prefix.as_deref()),
            owes_json: schemas::of_role(request.role, Strictness::Lenient).is_some(),
        };
        let mut invocation = Invocation {
            args: agent.command.iter().skip(1).cloned().collect(),
            input: Client::first_request(),
            dialogue: Some(Box::new(Client::new(task))),
            covered,
            ..Invocation::default()
        };
        if let Some(preset) = ACP.preset_of(agent) {
            preset::configure(preset, request, &mut invocation)?;
        }
        Ok(invocation)
    }

    fn log_dir(&self) -> &'static str {
        ".supervisor"
    }

    fn npm_package(&self, agent: &Agent) -> Option<&'static str> {
        ACP.preset_of(agent).map(|preset| preset.package.as_str())
    }
}

/// The protocol has no system prompt and no schema for an answer, so both are part of the message.
fn prompt(request: &StartRequest, hidden: &[String]) -> String {
    let mut parts = Vec::new();
    if request.resume.is_none() {
        parts.push(request.system.trim_end().to_owned());
    }
    if !hidden.is_empty() {
        let named = text::listed(hidden.iter().take(MOST_NAMED).map(|path| text::inline(path)));
        parts.push(format!(
            "Agents' settings and instructions are hidden from you: {named}. They look empty, and you cannot edit \
             them. That is no part of the change, and `git show HEAD:PATH` prints one."
        ));
    }
    parts.push(request.prompt.trim_end().to_owned());
    if let Some(schema) = schemas::of_role(request.role, Strictness::Lenient) {
        parts.push(format!(
            "End your last message with one JSON object of this schema, and nothing after it:\n\n{schema}"
        ));
    }
    parts.join("\n\n")
}

fn server(name: &str, server: &McpServer, vars: &Vars) -> Value {
    let given = server.env.iter().filter_map(|name| Some(json!({"name": name, "value": vars.get(name)?})));
    match server.command.split_first() {
        Some((command, args)) => json!({"name": name, "command": command, "args": args, "env": Vec::from_iter(given)}),
        None => json!({"type": "http", "name": name, "url": server.url, "headers": []}),
    }
}
