//! Claude Code.

mod failure;
mod invocation;
mod login;
mod output;
mod setup;
mod tool_calls;
mod usage;

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::adapter::{Adapter, Capabilities, Decoder, Invocation, Preferences, StartRequest};
use super::login::Login;
use super::setup::{Automation, Folder, Setup, Sources};
use crate::Result;
use crate::model::{Agent, SessionStart};
use crate::os::{Env, SafeDir};

pub struct Claude;

impl Adapter for Claude {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_interface: true, prints_plain_text: false, reports_end_of_turn: true }
    }

    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        login::login(agent, env)
    }

    fn variables(&self, _env: &Env) -> Vec<String> {
        login::VARIABLES.iter().map(ToString::to_string).collect()
    }

    fn login_file(&self) -> Option<&'static str> {
        Some(login::SERVICE_ACCOUNT_FILE)
    }

    fn preferences(&self, env: &Env) -> Preferences {
        let settings = login::settings(env);
        let model =
            env.get("ANTHROPIC_MODEL").or(settings["env"]["ANTHROPIC_MODEL"].as_str()).or(settings["model"].as_str());
        let effort = model.and_then(|model| settings["modelSettings"][model]["effortLevel"].as_str());
        Preferences {
            model: model.map(str::to_owned),
            effort: effort.or(settings["effortLevel"].as_str()).map(str::to_owned),
            base_url: env
                .get("ANTHROPIC_BASE_URL")
                .or(settings["env"]["ANTHROPIC_BASE_URL"].as_str())
                .map(str::to_owned),
            api_key_env: None,
            instructions: setup::instructions(env),
        }
    }

    fn project_folders(&self) -> Vec<Folder> {
        setup::project_folders()
    }

    fn folders(&self, sources: &Sources) -> Vec<Folder> {
        setup::folders(sources)
    }

    fn add_settings(&self, sources: &Sources, setup: &mut Setup) -> Result<()> {
        setup::add_settings(sources, setup)
    }

    fn automation(&self, sources: &Sources) -> Result<Automation> {
        setup::automation(sources)
    }

    fn users_servers(&self, env: &Env, root: &Path) -> Map<String, Value> {
        setup::users_servers(env, root)
    }

    fn skills_dir(&self, env: &Env) -> Option<PathBuf> {
        Some(setup::users_dir(env).join("skills"))
    }

    fn first_argument(&self) -> usize {
        0
    }

    fn invocation(&self, request: &StartRequest) -> Result<Invocation> {
        invocation::build(request)
    }

    fn decoder(&self, start: &SessionStart) -> Box<dyn Decoder> {
        Box::new(output::ClaudeDecoder::new(start))
    }

    fn log_dir(&self) -> &'static str {
        ".claude/projects"
    }

    fn npm_package(&self, _agent: &Agent) -> Option<&'static str> {
        Some("@anthropic-ai/claude-code")
    }

    fn is_idle(&self, home: &SafeDir) -> bool {
        let dir = Path::new(".claude/sessions");
        let notes = home.list(dir).unwrap_or_default().into_iter().filter(|(name, _)| name.ends_with(b".json"));
        let latest = notes
            .max_by_key(|(_, status)| status.modified)
            .and_then(|(name, _)| home.file(&dir.join(str::from_utf8(&name).ok()?)).ok());
        latest
            .and_then(|file| serde_json::from_reader::<_, Value>(BufReader::new(file.take(64 << 10))).ok())
            .is_some_and(|note| note["status"] == "idle")
    }
}
