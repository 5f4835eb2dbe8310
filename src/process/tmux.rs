//! Our session on the user's own tmux server.

use std::os::unix::process::CommandExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Env, Tool};
use crate::{Context, Result, refuse};

/// Marks a session as ours, with the repository that it is for.
const OWNER: &str = "@supervisor";
/// Marks a window as ours, with what it shows.
const KEY: &str = "@supervisor-window";

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub name: String,
    env: Env,
}

/// tmux splits commands at an argument that ends in `;`.
fn literal(argument: &str) -> String {
    argument.strip_suffix(';').map_or_else(|| argument.to_owned(), |start| format!("{start}\\;"))
}

/// For an argument in which tmux expands formats, and so would run `#(command)`.
fn unexpanded(argument: &str) -> String {
    literal(&argument.replace('#', "##"))
}

impl Session {
    /// Every session's owner, which may be empty, and name.
    fn list(env: &Env) -> Vec<(String, String)> {
        let format = format!("#{{{OWNER}}} #{{session_name}}");
        let listing = Tool::new("tmux", env).and_then(|tmux| tmux.args(["list-sessions", "-F", &format]).text());
        let pair = |line: &str| line.split_once(' ').map(|(owner, name)| (owner.to_owned(), name.to_owned()));
        listing.unwrap_or_default().lines().filter_map(pair).collect()
    }

    pub fn find(env: &Env, owner: &str) -> Option<Self> {
        Self::list(env).into_iter().find(|session| session.0 == owner).map(|(_, name)| Self { name, env: env.clone() })
    }

    /// Finds the session that belongs to `owner`, or makes one whose first window runs `command`.
    /// Takes `name` if it is given, and otherwise a free name like `suggestion`.
    pub fn ensure(
        env: &Env,
        owner: &str,
        name: Option<&str>,
        suggestion: &str,
        dir: &Path,
        command: &[String],
    ) -> Result<Self> {
        if env.find_program("tmux").is_none() {
            refuse!("tmux is not installed", "Install tmux, or use `supervisor launch --no-tmux`.");
        }
        let sessions = Self::list(env);
        let is_taken = |name: &str| sessions.iter().any(|session| session.1 == name);
        let session = |name: &str| Self { name: name.to_owned(), env: env.clone() };

        if let Some(ours) = sessions.iter().find(|it| it.0 == owner && name.is_none_or(|name| name == it.1)) {
            return Ok(session(&ours.1));
        }
        let name = match name {
            None => crate::text::first_free(suggestion, |name| !is_taken(name)),
            Some(name) if is_taken(name) => {
                refuse!("the tmux session `{name}` exists and is not this repository's", "Choose another --session.")
            }
            Some(name) if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c)) => {
                refuse!("`{name}` cannot be the name of a tmux session", "Use letters, digits, `-` and `_`.")
            }
            Some(name) => name.to_owned(),
        };
        // This may start the user's server, whose future shells should have their whole environment.
        let mut tmux = Tool::new("tmux", env)?;
        for (variable, value) in std::env::vars_os() {
            tmux = tmux.var(variable, value);
        }
        tmux.args([
            "new-session",
            "-d",
            "-s",
            &name,
            "-n",
            "supervisor",
            "-c",
            &unexpanded(&dir.to_string_lossy()),
            "--",
        ])
        .args(command.iter().map(|argument| literal(argument)))
        .args([";", "set-option", "-t", &format!("={name}:"), OWNER, owner])
        .run()
        .cannot("make the tmux session")?;
        Ok(session(&name))
    }

    fn tmux(&self) -> Result<Tool> {
        Tool::new("tmux", &self.env)
    }

    fn target(&self) -> String {
        format!("={}:", self.name)
    }

    /// Each window's id and key, which is empty for the user's own.
    pub fn windows(&self) -> Result<Vec<(String, String)>> {
        let format = format!("#{{window_id}} #{{{KEY}}}");
        let listing = self.tmux()?.args(["list-windows", "-t", &self.target(), "-F", &format]).text()?;
        let windows = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(windows.map(|(id, key)| (id.to_owned(), key.to_owned())).collect())
    }

    /// Runs `command` in the window `id`, or in a new one, and marks it with `key`.
    pub fn show(&self, id: Option<&str>, key: &str, title: &str, command: &[String]) -> Result<()> {
        let command = command.iter().map(|argument| literal(argument));
        let id = match id {
            Some(id) => {
                self.tmux()?.args(["respawn-window", "-k", "-t", id, "--"]).args(command).run().map(|_| id.to_owned())
            }
            None => {
                let new = ["new-window", "-d", "-P", "-F", "#{window_id}", "-t", &self.target(), "--"];
                self.tmux()?.args(new).args(command).text()
            }
        }?;
        self.tmux()?.args(["set-option", "-w", "-t", &id, KEY, &literal(key)]).run()?;
        self.rename(&id, title)
    }

    pub fn rename(&self, id: &str, title: &str) -> Result<()> {
        self.tmux()?.args(["rename-window", "-t", id, "--", &unexpanded(title)]).run().map(drop)
    }

    pub fn close(&self, id: &str) -> Result<()> {
        self.tmux()?.args(["kill-window", "-t", id]).run().map(drop)
    }

    /// Puts this terminal on the session. Returns only if that fails.
    pub fn enter(&self) -> Result<()> {
        let verb = if self.env.get("TMUX").is_some() { "switch-client" } else { "attach-session" };
        let tmux = self.env.find_program("tmux").unwrap_or("tmux".into());
        Err(std::process::Command::new(tmux).args([verb, "-t", &self.target()]).exec()).cannot("run tmux")
    }
}
