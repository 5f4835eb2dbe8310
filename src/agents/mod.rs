//! One adapter for each kind of agent. An adapter knows its program's logins, flags and output, and nothing else.
//!
//! To add a kind, give `AgentKind` a variant, implement [`Adapter`] in a new module, and name it in [`adapter()`].

mod acp;
mod adapter;
pub mod answers;
mod claude;
mod codex;
mod command;
mod event;
mod hooks;
pub mod instructions;
mod json;
mod login;
pub mod mcp;
mod models;
pub mod schemas;
pub mod setup;
pub mod typing;
pub mod verdict;

use std::path::{Path, PathBuf};

use strum::VariantArray;
use url::{Position, Url};

pub use adapter::{Adapter, AgentOutput, Capabilities, Decoder, StartRequest};
pub use event::{AgentEvent, Response, Stage};
pub use login::Login;
pub use models::is_same_model;

use crate::model::{Agent, AgentKind};
use crate::os::Env;
use crate::{Result, refuse};
use login::is_same_endpoint;

pub fn adapter(kind: AgentKind) -> &'static dyn Adapter {
    match kind {
        AgentKind::Claude => &claude::Claude,
        AgentKind::Codex => &codex::Codex,
        AgentKind::Command => &command::Command,
        AgentKind::Acp => &acp::Acp,
    }
}

/// Fills in what the user chose in the program's own files.
pub fn with_preferences(mut agent: Agent, env: &Env) -> Agent {
    let preferences = adapter(agent.kind).preferences(env);
    agent.model = agent.model.or(preferences.model);
    // An endpoint and its key go together, so that no key is sent where it was not meant for.
    if agent.base_url.is_none() {
        agent.base_url = preferences.base_url;
        agent.api_key_env = agent.api_key_env.or(preferences.api_key_env);
    }
    agent
}

/// The one credential that a session of `agent` will run on. Its description names any endpoint but the vendor's.
pub fn login(agent: &Agent, env: &Env) -> Result<Login> {
    let mut login = adapter(agent.kind).login(agent, env)?;
    let of_clouds = login.vars.iter().filter(|(name, _)| name.ends_with("_BASE_URL")).map(|(_, url)| url);
    let own: Vec<_> = agent.base_url.iter().chain(of_clouds).cloned().collect();
    if let Some(url) = own.last().filter(|url| !login.endpoints.iter().any(|usual| is_same_endpoint(usual, url))) {
        // Without its path, which can hold a key.
        let place = Url::parse(url)
            .map_or("an invalid address".to_owned(), |url| url[Position::BeforeHost..Position::AfterPort].to_owned());
        login.description = Some(format!("{}, at {place}", login.description.as_deref().unwrap_or("no login")));
    }
    login.endpoints.extend(own);
    Ok(login)
}

pub fn adapters() -> impl Iterator<Item = &'static dyn Adapter> {
    AgentKind::VARIANTS.iter().copied().map(adapter)
}

/// The variables in which logins may be found.
pub fn variables(env: &Env) -> Vec<String> {
    adapters().flat_map(|adapter| adapter.variables(env)).collect()
}

/// Every place in a session's home where a [`Login::file`] can be.
pub fn login_files() -> impl Iterator<Item = &'static str> {
    adapters().filter_map(Adapter::login_file)
}

pub struct Program {
    pub path: PathBuf,
    /// What a sandbox must show for it to run.
    pub installation: Vec<PathBuf>,
}

pub fn locate(agent: &Agent, env: &Env) -> Result<Program> {
    let named = agent.program.clone().or(agent.command.first().map(PathBuf::from));
    let name = named.unwrap_or_else(|| agent.kind.to_string().into());
    let Some(path) = env.find_program(&name) else {
        let install = match adapter(agent.kind).npm_package(agent) {
            Some(package) => format!("Install it with `npm install -g {package}`, or give"),
            None => "Give".to_owned(),
        };
        let name = name.display();
        refuse!("cannot find the program `{name}`", "{install} its absolute path under [agents] in your config.toml.");
    };
    let real = path.canonicalize()?;
    let package_tree = real.ancestors().filter(|dir| dir.ends_with("node_modules")).last().map(Path::to_owned);
    // The name that it was found by can matter to it, so that is shown too.
    let own = [path.clone()].into_iter().chain(package_tree);
    Ok(Program { installation: own.chain(adapter(agent.kind).companions(&real)).collect(), path })
}
