//! Any program: the prompt on stdin, the answer on the last line of stdout.

use super::{Adapter, Invocation, Login, Report, Turn};
use crate::Result;
use crate::model::{Agent, RoleKind};
use crate::os::{Env, Vars};

pub struct Command;

impl Adapter for Command {
    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        Ok(Login::configured(agent, env, None)?.unwrap_or_default())
    }

    fn invocation(&self, turn: &Turn) -> Result<Invocation> {
        let agent = &turn.role.agent;
        let settings = [("MODEL", &agent.model), ("EFFORT", &turn.role.effort), ("BASE_URL", &agent.base_url)];
        let variable = |(name, value): (&str, &Option<String>)| Some((format!("SUPERVISOR_{name}"), value.clone()?));
        let mut vars: Vars = settings.into_iter().filter_map(variable).collect();
        vars.insert("SUPERVISOR_MCP".to_owned(), serde_json::to_string(turn.mcp)?);
        let usage = turn.home.join(super::usage::COMMAND_FILE);
        vars.insert("SUPERVISOR_USAGE".to_owned(), usage.to_string_lossy().into_owned());
        Ok(Invocation {
            args: agent.command.iter().skip(1).cloned().collect(),
            vars,
            input: format!("{}\n\n{}", turn.system.trim_end(), turn.prompt),
            ..Invocation::default()
        })
    }

    fn read(&self, lines: &str, role: RoleKind) -> Vec<Report> {
        if role == RoleKind::Writer {
            return vec![Report::Said(lines.to_owned()), Report::Added(lines.to_owned())];
        }
        let last = lines.lines().rfind(|line| !line.trim().is_empty());
        // A JSON string is how a document of several lines fits on one.
        let decoded = |line: &str| {
            serde_json::from_str(line).ok().filter(|_| role == RoleKind::Reader).unwrap_or(line.to_owned())
        };
        let answer = last.map(|line| Report::Answered(decoded(line)));
        [Report::Said(lines.to_owned())].into_iter().chain(answer).collect()
    }
}
