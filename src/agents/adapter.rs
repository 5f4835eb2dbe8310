//! What each kind of agent must provide.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::event::AgentEvent;
use super::login::Login;
use super::setup::{Automation, Folder, Setup, Sources};
use crate::Result;
use crate::model::{Agent, McpServer, Role, SessionId, SessionStart};
use crate::os::{Env, SafeDir, Vars};

pub trait Adapter: Sync {
    fn capabilities(&self) -> Capabilities;

    /// The one credential that a session will run on.
    fn login(&self, agent: &Agent, env: &Env) -> Result<Login>;

    /// The variables in which its logins may be found. A name may end in `*`.
    fn variables(&self, _env: &Env) -> Vec<String> {
        Vec::new()
    }

    /// Where in its home it puts a [`Login::file`].
    fn login_file(&self) -> Option<&'static str> {
        None
    }

    /// The user's own choices for this program, from its usual files.
    fn preferences(&self, _env: &Env) -> Preferences {
        Preferences::default()
    }

    /// Where a project keeps skills and the like for it.
    fn project_folders(&self) -> Vec<Folder> {
        Vec::new()
    }

    /// Those and the user's own. Of two definitions for one place, the first is taken.
    fn folders(&self, _sources: &Sources) -> Vec<Folder> {
        Vec::new()
    }

    /// Adds what it takes from settings, and notes what it does not.
    fn add_settings(&self, _sources: &Sources, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    fn automation(&self, _sources: &Sources) -> Result<Automation> {
        Ok(Automation::default())
    }

    /// The MCP servers that the user has for it in the project at `root`, in its own form.
    fn users_servers(&self, _env: &Env, _root: &Path) -> Map<String, Value> {
        Map::new()
    }

    /// Where the user's own skills go.
    fn skills_dir(&self, _env: &Env) -> Option<PathBuf> {
        None
    }

    /// The N of the `$N` that stands for a command's first argument.
    fn first_argument(&self) -> usize {
        1
    }

    fn invocation(&self, request: &StartRequest) -> Result<Invocation>;

    /// For the output of the process that `start` begins.
    fn decoder(&self, _start: &SessionStart) -> Box<dyn Decoder> {
        Box::new(NoEvents)
    }

    /// The directory in its home under which it logs responses and tool calls, in files of JSON lines.
    fn log_dir(&self) -> &'static str;

    /// A log whose lines have no ids. It is removed before each session, or they would count again.
    fn single_session_log(&self) -> Option<&'static str> {
        None
    }

    fn npm_package(&self, _agent: &Agent) -> Option<&'static str> {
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

/// The ways in which kinds differ that a session must allow for.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// The user can step into an interface of its own.
    pub has_interface: bool,
    /// Its stdout is for people, so a line is worth showing before it is whole.
    pub prints_plain_text: bool,
    /// Without this, exit status 0 alone ends a turn well.
    pub reports_end_of_turn: bool,
}

/// Turns one process's output into events. It is the only code that parses that output.
pub trait Decoder: Send {
    fn decode(&mut self, output: AgentOutput) -> Vec<AgentEvent>;
}

struct NoEvents;

impl Decoder for NoEvents {
    fn decode(&mut self, _output: AgentOutput) -> Vec<AgentEvent> {
        Vec::new()
    }
}

/// Whole lines, by where they came from. The agent can write to all of these, so none is evidence.
#[derive(Clone, Copy)]
pub enum AgentOutput<'a> {
    /// Of a headless process.
    Stdout(&'a str),
    /// What the hooks of an interactive process wrote to [`StartRequest::reports`].
    Hooks(&'a str),
    /// One line of a file under [`Adapter::log_dir`], for its responses and tool calls.
    Log { offset: u64, line: &'a str },
    /// The file that [`AgentEvent::Prompted`] named, for what no hook says of that turn.
    Transcript { turn_id: &'a str, lines: &'a str },
}

#[derive(Default)]
pub struct Preferences {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// Where the user keeps instructions for all projects.
    pub instructions: Vec<PathBuf>,
}

/// What a process is started for, and where.
pub struct StartRequest<'a> {
    pub session: &'a SessionId,
    pub role: &'a Role,
    pub login: &'a Login,
    /// The role's prompt, with any standing instructions.
    pub system: &'a str,
    pub prompt: &'a str,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    /// The user's servers for this role, and ours.
    pub mcp: &'a BTreeMap<String, McpServer>,
    /// The variables that those name.
    pub server_vars: &'a Vars,
    pub setup: &'a Setup,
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
    /// For a two-way protocol. It reads stdout, and stdin stays open after `input` for what it has to send.
    pub dialogue: Option<Box<dyn Decoder>>,
    /// For [`StartRequest::files`], which the agent cannot change.
    pub files: Vec<(&'static str, String)>,
    /// For [`StartRequest::home`].
    pub home_files: Vec<(&'static str, String)>,
    /// Files and directories of the checkout that it must see empty.
    pub covered: Vec<PathBuf>,
    /// Paths in its home that hold only what we put there, and that it cannot change. A directory ends in `/`.
    pub sealed: &'static [&'static str],
}

pub(super) fn vars<const N: usize>(pairs: [(&str, &str); N]) -> Vars {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
