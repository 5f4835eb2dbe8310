//! One adapter for each kind of agent. An adapter knows its program's logins, flags and output, and nothing else.

pub mod answers;
pub mod calls;
mod claude;
mod claude_login;
mod codex;
mod command;
pub mod hooks;
pub mod instructions;
pub mod mcp;
pub mod typing;
pub mod usage;
pub mod verdict;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::{Position, Url};

use crate::model::{Agent, AgentKind, Ending, McpServer, Role, RoleKind};
use crate::os::{Env, SafeDir, Vars};
use crate::{Result, refuse};

pub trait Adapter: Sync {
    /// The one credential that a session will run on.
    fn login(&self, agent: &Agent, env: &Env) -> Result<Login>;

    /// The user's own choices for this program, from its usual files.
    fn preferences(&self, _env: &Env) -> Preferences {
        Preferences::default()
    }

    fn invocation(&self, turn: &Turn) -> Result<Invocation>;

    /// What whole lines of its stdout mean.
    fn read(&self, lines: &str, role: RoleKind) -> Vec<Report>;

    /// What these lines of its transcript say of an interactive `turn` that no hook would.
    fn read_transcript(&self, _lines: &str, _turn: &str) -> Option<Report> {
        None
    }

    /// Whether its interface says, in its home directory, that it waits for a prompt.
    fn is_idle(&self, _home: &SafeDir) -> bool {
        false
    }

    /// The URLs that its interface always tries, and works as well without.
    fn needless_urls(&self) -> &[&str] {
        &[]
    }

    /// What it needs to see beside its program, which is given by its real path.
    fn companions(&self, _program: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub fn adapter(kind: AgentKind) -> &'static dyn Adapter {
    match kind {
        AgentKind::Claude => &claude::Claude,
        AgentKind::Codex => &codex::Codex,
        AgentKind::Command => &command::Command,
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

fn is_same_endpoint(one: &str, other: &str) -> bool {
    one == other || Url::parse(one).is_ok_and(|one| Url::parse(other).is_ok_and(|other| one.origin() == other.origin()))
}

/// The variables in which logins may be found.
pub fn variables(env: &Env) -> Vec<String> {
    let usual = claude_login::VARIABLES.iter().chain(codex::VARIABLES).map(ToString::to_string);
    usual.chain(codex::provider_variable(env)).collect()
}

/// Every place in a session's home where a [`Login::file`] can be.
pub const LOGIN_FILES: [&str; 2] = [claude_login::SERVICE_ACCOUNT_FILE, codex::LOGIN_FILE];

#[derive(Default)]
pub struct Login {
    /// Who pays, in words. Absent when we know of no credential.
    pub description: Option<String>,
    /// A flat fee pays, up to a usage limit, and no token is billed.
    pub is_subscription: bool,
    /// What to do when it is refused.
    pub advice: String,
    pub vars: Vars,
    /// A file for the session's home, by its path there.
    pub file: Option<(&'static str, String)>,
    /// Values to keep out of everything that we store or show.
    pub secrets: Vec<String>,
    /// The URLs that a session on it must reach.
    pub endpoints: Vec<String>,
}

impl Login {
    /// The secret in the user's `source` variable, given to the agent as `variable`.
    fn from_variable(env: &Env, source: &str, variable: &str, what: &str) -> Option<Self> {
        let secret = env.get(source)?.to_owned();
        Some(Self {
            description: Some(format!("{what} in {source}")),
            is_subscription: false,
            advice: format!("Set {source} to a valid one."),
            vars: Vars::from([(variable.to_owned(), secret.clone())]),
            file: None,
            secrets: vec![secret],
            endpoints: Vec::new(),
        })
    }

    /// The key that the agent's configuration names, which then no other login may stand in for.
    fn configured(agent: &Agent, env: &Env, variable: Option<&str>) -> Result<Option<Self>> {
        let Some(source) = &agent.api_key_env else { return Ok(None) };
        match Self::from_variable(env, source, variable.unwrap_or(source), "the API key") {
            None => {
                refuse!("no login: `api_key_env` names {source}, which is not set", "Export {source} in this shell.")
            }
            login => Ok(login),
        }
    }
}

#[derive(Default)]
pub struct Preferences {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// Where the user keeps instructions for all projects.
    pub instructions: Option<PathBuf>,
}

/// One session's part.
pub struct Turn<'a> {
    pub role: &'a Role,
    pub login: &'a Login,
    /// The role's prompt, with any standing instructions.
    pub system: &'a str,
    pub prompt: &'a str,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    /// The user's servers for this role, and ours.
    pub mcp: &'a BTreeMap<String, McpServer>,
    pub is_confined: bool,
    /// The checkout, as we see it.
    pub checkout: &'a Path,
    // As the agent sees them:
    pub work: PathBuf,
    pub home: PathBuf,
    pub files: PathBuf,
    /// The pipe for its hooks, when it is to run its own interface.
    pub reports: Option<PathBuf>,
}

#[derive(Default)]
pub struct Invocation {
    pub args: Vec<String>,
    pub vars: Vars,
    pub input: String,
    /// For [`Turn::files`], which the agent cannot change.
    pub files: Vec<(&'static str, String)>,
    /// For [`Turn::home`].
    pub home_files: Vec<(&'static str, String)>,
    /// Directories of the checkout that it must see empty.
    pub covered: Vec<&'static str>,
}

#[derive(Debug, PartialEq)]
pub enum Report {
    /// The id under which the conversation can be resumed.
    Opened(String),
    /// An interactive turn has begun.
    Prompted {
        text: String,
        turn: String,
        transcript: PathBuf,
    },
    /// The user has broken it off, and the agent waits for their next prompt.
    Paused,
    Said(String),
    /// A tool call, in a line.
    Did(String),
    /// What a tool gave back.
    Saw(String),
    Warned(String),
    /// Replaces any earlier answer.
    Answered(String),
    /// More of the answer.
    Added(String),
    /// Its own account of how the turn ended.
    Ended(Ending),
    /// The same, before the program has given up by itself.
    Doomed(Ending),
}

pub struct Program {
    pub path: PathBuf,
    /// What a sandbox must show for it to run.
    pub installation: Vec<PathBuf>,
}

pub fn locate(agent: &Agent, env: &Env) -> Result<Program> {
    let named = agent.command.first().map(PathBuf::from).or(agent.program.clone());
    let name = named.unwrap_or_else(|| agent.kind.to_string().into());
    let Some(path) = env.find_program(&name) else {
        let install = match agent.kind {
            AgentKind::Claude => "Install it with `npm install -g @anthropic-ai/claude-code`, or give",
            AgentKind::Codex => "Install it with `npm install -g @openai/codex`, or give",
            AgentKind::Command => "Give",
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

/// The objects on lines of JSON. Anything else is shown as a warning.
fn read_json_lines(lines: &str, read: impl Fn(&serde_json::Value) -> Vec<Report>) -> Vec<Report> {
    let read_line = |line: &str| match serde_json::from_str(line) {
        Ok(event) => read(&event),
        Err(_) => vec![Report::Warned(crate::text::headline(line, 200))],
    };
    lines.lines().filter(|line| !line.is_empty()).flat_map(read_line).collect()
}

fn json_lines(lines: &str) -> impl Iterator<Item = serde_json::Value> {
    lines.lines().filter_map(|line| serde_json::from_str(line).ok())
}

fn string(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn vars<const N: usize>(pairs: [(&str, &str); N]) -> Vars {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
