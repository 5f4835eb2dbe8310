//! Codex.

mod failure;
mod invocation;
mod login;
mod output;
mod provider;
mod setup;
mod tool_calls;
mod user_config;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::adapter::{Adapter, Capabilities, Decoder, Invocation, Preferences, StartRequest};
use super::login::Login;
use super::setup::{Automation, Folder, Setup, Sources};
use crate::Result;
use crate::model::{Agent, SessionStart};
use crate::os::Env;

pub struct Codex;

impl Adapter for Codex {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_interface: true, prints_plain_text: false, reports_end_of_turn: true }
    }

    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        let mut login = login::login(agent, env)?;
        provider::choose(agent, env, &mut login);
        Ok(login)
    }

    fn variables(&self, env: &Env) -> Vec<String> {
        login::VARIABLES.iter().map(ToString::to_string).chain(user_config::provider_variables(env)).collect()
    }

    fn login_file(&self) -> Option<&'static str> {
        Some(login::LOGIN_FILE)
    }

    fn preferences(&self, env: &Env) -> Preferences {
        user_config::preferences(env)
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

    fn users_servers(&self, env: &Env, _root: &Path) -> Map<String, Value> {
        user_config::read(env)["mcp_servers"].as_object().cloned().unwrap_or_default()
    }

    fn skills_dir(&self, env: &Env) -> Option<PathBuf> {
        Some(env.home().join(".agents/skills"))
    }

    fn invocation(&self, request: &StartRequest) -> Result<Invocation> {
        invocation::build(request)
    }

    fn decoder(&self, start: &SessionStart) -> Box<dyn Decoder> {
        Box::new(output::CodexDecoder::new(start))
    }

    fn log_dir(&self) -> &'static str {
        ".codex/sessions"
    }

    fn npm_package(&self, _agent: &Agent) -> Option<&'static str> {
        Some("@openai/codex")
    }

    fn needless_urls(&self) -> &[&str] {
        // For its announcements. No setting turns that off.
        &["https://raw.githubusercontent.com"]
    }

    /// Without these it runs no commands, yet exits as if all were well.
    fn companions(&self, program: &Path) -> Vec<PathBuf> {
        let package = program.ancestors().nth(2).filter(|dir| dir.join("codex-package.json").exists());
        vec![package.map_or_else(|| program.with_file_name("codex-code-mode-host"), Path::to_owned)]
    }
}
