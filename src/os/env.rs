//! The caller's environment, cut down to an allowlist.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::real_path;
use super::recent::RecentAnswers;
use crate::{Result, refuse};

pub type Vars = BTreeMap<String, String>;

// In these lists a `*` stands for anything.

/// For every sandbox.
pub const BASIC_VARS: &[&str] = &["PATH", "LANG", "LANGUAGE", "LC_*", "TZ"];

/// For sandboxes that have a network.
pub const PROXY_VARS: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// Sets the level of the debug log, for a command and for the daemon that it starts.
pub const LOG_VARIABLE: &str = "SUPERVISOR_LOG";

/// For our own use of git, its signers and tmux. None reaches a sandbox.
pub const HOST_VARS: &[&str] = &[
    LOG_VARIABLE,
    "HOME",
    "USER",
    "TERM",
    "TMPDIR",
    "XDG_*",
    "TMUX",
    "TMUX_TMPDIR",
    "EMAIL",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    "GIT_CONFIG_*",
    "GIT_EXEC_PATH",
    "GIT_ASKPASS",
    "SSH_ASKPASS*",
    "VSCODE_GIT_*",
    "GIT_SSH*",
    "GIT_SSL_*",
    "GNUPGHOME",
    "GPG_TTY",
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
];

pub fn is_listed(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == *pattern,
    })
}

/// Holds credentials, so it is never stored and has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Env {
    vars: Vars,
    /// Shared by the copies of one request's environment, so that each new request asks anew.
    #[serde(skip)]
    answers: RecentAnswers,
}

impl Env {
    /// The standard variables of this process, and those in `also`.
    pub fn capture(also: &[&str]) -> Result<Self> {
        let is_wanted = |name: &str| [BASIC_VARS, PROXY_VARS, HOST_VARS, also].iter().any(|list| is_listed(name, list));
        let text =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut env = Self { vars: text.filter(|(name, _)| is_wanted(name)).collect(), ..Self::default() };
        if env.path("HOME").is_none() {
            refuse!("HOME is not set to an absolute path", "Set HOME to your home directory.");
        }
        // A PATH that leads into a worktree would have us run what an agent wrote.
        let state = env.state_dir();
        let trusted = env.search_path().filter(|dir| dir.is_absolute() && !real_path(dir).starts_with(&state));
        let path = std::env::join_paths(trusted)?.to_string_lossy().into_owned();
        env.vars.insert("PATH".to_owned(), path);
        Ok(env)
    }

    /// The same with `vars` too, and with nothing yet asked.
    pub fn with(&self, vars: Vars) -> Self {
        Self { vars: self.vars.clone().into_iter().chain(vars).collect(), ..Self::default() }
    }

    /// Has the keys and tokens among these kept out of all that this process stores.
    pub fn guard_secrets(&self) {
        crate::secrets::learn_variables(self.vars.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    }

    /// What `ask` says of `subject`, or said within the last two seconds. It starts with the name of the question.
    pub fn recently<T: Clone + Send + Sync + 'static>(&self, subject: impl Debug, ask: impl Fn() -> T) -> T {
        self.answers.get_or_ask(format!("{subject:?}"), ask)
    }

    /// The same, though a failure is asked about again, since it may have passed.
    pub fn recently_if_ok<T: Clone + Send + Sync + 'static>(
        &self,
        subject: impl Debug,
        ask: impl Fn() -> Result<T>,
    ) -> Result<T> {
        self.recently(subject, &ask).or_else(|_| ask())
    }

    /// Frees their memory while nothing is being asked.
    pub fn drop_expired_answers(&self) {
        self.answers.drop_expired();
    }

    /// For when they are known to be out of date.
    pub fn forget_recent_answers(&self) {
        self.answers.forget();
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.vars.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub fn pick(&self, patterns: &[&str]) -> Vars {
        let listed = self.vars.iter().filter(|(name, value)| is_listed(name, patterns) && !value.is_empty());
        listed.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// What the programs that we run outside a sandbox get: no agent's credentials.
    pub fn for_host(&self) -> Vars {
        self.pick(&[BASIC_VARS, PROXY_VARS, HOST_VARS].concat())
    }

    pub fn home(&self) -> PathBuf {
        self.path("HOME").unwrap_or_default()
    }

    /// The directory that `variable` names, or else `default` under the home directory.
    pub fn dir(&self, variable: &str, default: &str) -> PathBuf {
        self.path(variable).unwrap_or_else(|| self.home().join(default))
    }

    /// A tool's usual place, such as `~/.cache/pip`, wherever the XDG variables have moved it.
    pub fn usual(&self, path: &str) -> PathBuf {
        let bases =
            [("~/.config/", "XDG_CONFIG_HOME"), ("~/.cache/", "XDG_CACHE_HOME"), ("~/.local/share/", "XDG_DATA_HOME")];
        let moved = bases.iter().find_map(|(base, variable)| Some(self.path(variable)?.join(path.strip_prefix(base)?)));
        moved.unwrap_or_else(|| self.expand(path))
    }

    pub fn config_dir(&self) -> PathBuf {
        self.dir("XDG_CONFIG_HOME", ".config").join("supervisor")
    }

    pub fn state_dir(&self) -> PathBuf {
        real_path(&self.dir("XDG_STATE_HOME", ".local/state").join("supervisor"))
    }

    /// `path` with a leading `~` expanded.
    pub fn expand(&self, path: impl AsRef<Path>) -> PathBuf {
        path.as_ref().strip_prefix("~").map_or_else(|_| path.as_ref().to_owned(), |rest| self.home().join(rest))
    }

    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or("/usr/bin:/bin"))
    }

    pub fn find_program(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        let program = self.expand(program);
        self.recently(("program", &program), || which::which_in(&program, self.get("PATH"), "/").ok())
    }
}
