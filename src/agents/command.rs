//! Any program: the prompt on stdin, the answer on the last line of stdout.

use serde_json::Value;

use super::adapter::{Adapter, AgentOutput, Capabilities, Decoder, Invocation, StartRequest};
use super::event::{AgentEvent, Response, Stage};
use super::json;
use super::login::Login;
use crate::Result;
use crate::model::{Agent, RoleKind, SessionId, SessionStart, Tokens, ToolCall};
use crate::os::{Env, Vars};

/// Where in its home it may report usage and commands.
const LOG: &str = ".supervisor/usage.jsonl";

/// Of one kind in one response. A larger number is no count.
const MOST_TOKENS: f64 = 1e15;

pub struct Command;

impl Adapter for Command {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_interface: false, prints_plain_text: true, reports_end_of_turn: false }
    }

    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        Ok(Login::configured(agent, env, None)?.unwrap_or_default())
    }

    fn invocation(&self, request: &StartRequest) -> Result<Invocation> {
        let agent = &request.role.agent;
        let settings = [("MODEL", &agent.model), ("EFFORT", &request.role.effort), ("BASE_URL", &agent.base_url)];
        let variable = |(name, value): (&str, &Option<String>)| Some((format!("SUPERVISOR_{name}"), value.clone()?));
        let mut vars: Vars = settings.into_iter().filter_map(variable).collect();
        vars.insert("SUPERVISOR_MCP".to_owned(), serde_json::to_string(request.mcp)?);
        let usage = request.home.join(LOG);
        vars.insert("SUPERVISOR_USAGE".to_owned(), usage.to_string_lossy().into_owned());
        Ok(Invocation {
            args: agent.command.iter().skip(1).cloned().collect(),
            vars,
            input: format!("{}\n\n{}", request.system.trim_end(), request.prompt),
            ..Invocation::default()
        })
    }

    fn decoder(&self, start: &SessionStart) -> Box<dyn Decoder> {
        Box::new(CommandDecoder { session: start.session.clone(), role: start.role_kind })
    }

    fn log_dir(&self) -> &'static str {
        ".supervisor"
    }

    fn single_session_log(&self) -> Option<&'static str> {
        Some(LOG)
    }
}

struct CommandDecoder {
    session: SessionId,
    role: RoleKind,
}

impl Decoder for CommandDecoder {
    fn decode(&mut self, output: AgentOutput) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        match output {
            AgentOutput::Stdout(lines) => {
                events.push(AgentEvent::Text(lines.to_owned()));
                events.extend(answer(lines, self.role));
            }
            AgentOutput::Log { offset, line } => {
                for entry in json::entries(line) {
                    if entry["command"].is_string() {
                        let id = format!("{} {offset}", self.session);
                        events.push(AgentEvent::tool_called(id, ToolCall::SHELL, &entry["command"], false));
                    }
                    events.extend(response(&entry).map(AgentEvent::Response));
                }
            }
            AgentOutput::Hooks(_) | AgentOutput::Transcript { .. } => {}
        }
        events
    }
}

fn answer(lines: &str, role: RoleKind) -> Option<AgentEvent> {
    let last = lines.lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned);
    match role {
        RoleKind::Writer => Some(AgentEvent::AnswerPart(lines.to_owned())),
        // A JSON string is how a document of several lines fits on one.
        RoleKind::Reader => last.map(|line| AgentEvent::Answer(serde_json::from_str(&line).unwrap_or(line))),
        RoleKind::Judge => last.map(AgentEvent::Answer),
    }
}

fn response(entry: &Value) -> Option<Response> {
    let model = entry["model"].as_str().map(str::to_owned);
    let stage = if entry["last"] == true { Stage::EndsTurn } else { Stage::Continues };
    // One odd field must not make the others free.
    let [input, output, cache_read, cache_write, cache_write_1h] =
        ["input", "output", "cache_read", "cache_write", "cache_write_1h"]
            .map(|kind| entry[kind].as_f64().filter(|count| *count <= MOST_TOKENS).unwrap_or(0.0) as u64);
    let tokens = Some(Tokens { input, output, cache_read, cache_write, cache_write_1h }).filter(|it| it.total() > 0)?;
    Some(Response { id: String::new(), model, tokens, stage, by_sub_agent: false })
}

#[test]
fn a_null_or_fractional_count_loses_no_other() {
    let response = response(&serde_json::json!({"input": 1000.0, "output": 20, "cache_read": null}));
    assert_eq!(response.map(|it| it.tokens.total()), Some(1020));
}
