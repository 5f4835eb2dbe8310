//! Our session on the user's own tmux server.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::os::{Env, HostCommand, tty};
use crate::{Context, Problem, Result, refuse};

/// Marks a session as ours, with the repository that it is for.
const OWNER: &str = "@supervisor";
/// Marks a pane as ours, with what it shows. We go by panes, since the user may add their own to our windows.
const KEY: &str = "@supervisor-window";

/// The name and the key of the first window.
const FIRST: &str = "dashboard";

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

/// Any session on the server.
struct Listed {
    /// Empty unless it is one of ours.
    owner: String,
    name: String,
}

impl Session {
    fn list(env: &Env) -> Vec<Listed> {
        let format = format!("#{{{OWNER}}} #{{session_name}}");
        let listing = HostCommand::new("tmux", env).and_then(|tmux| tmux.args(["list-sessions", "-F", &format]).text());
        let parse = |line: &str| {
            line.split_once(' ').map(|(owner, name)| Listed { owner: owner.to_owned(), name: name.to_owned() })
        };
        listing.unwrap_or_default().lines().filter_map(parse).collect()
    }

    pub fn find(env: &Env, owner: &str) -> Option<Self> {
        Self::list(env)
            .into_iter()
            .find(|session| session.owner == owner)
            .map(|it| Self { name: it.name, env: env.clone() })
    }

    /// Finds the session that belongs to `owner`, or makes one whose first window runs `command`.
    /// Takes `name` if it is given, and otherwise a free name like `suggestion`.
    pub fn ensure(
        env: &Env,
        owner: &str,
        name: Option<&str>,
        suggestion: &str,
        dir: &Path,
        command: &[&str],
    ) -> Result<Self> {
        if env.find_program("tmux").is_none() {
            refuse!("tmux is not installed", "Install tmux, or use `supervisor launch --no-tmux`.");
        }
        let sessions = Self::list(env);
        let is_taken = |name: &str| sessions.iter().any(|session| session.name == name);
        let session = |name: &str| Self { name: name.to_owned(), env: env.clone() };

        if let Some(ours) = sessions.iter().find(|it| it.owner == owner && name.is_none_or(|name| name == it.name)) {
            let session = session(&ours.name);
            if session.panes()?.iter().all(|(_, key)| key != FIRST) {
                session.rename(&session.show(None, FIRST, command)?, FIRST)?;
            }
            return Ok(session);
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
        let mut tmux = HostCommand::new("tmux", env)?;
        for (variable, value) in std::env::vars_os() {
            tmux = tmux.var(variable, value);
        }
        tmux.args(["new-session", "-d", "-s", &name, "-n", FIRST, "-c", &unexpanded(&dir.to_string_lossy()), "--"])
            .args(command.iter().map(|argument| literal(argument)))
            .args([";", "set-option", "-t", &format!("={name}:"), OWNER, owner])
            .args([";", "set-option", "-p", "-t", &format!("={name}:"), KEY, FIRST])
            .run()
            .cannot("make the tmux session")?;
        Ok(session(&name))
    }

    fn tmux(&self) -> Result<HostCommand> {
        HostCommand::new("tmux", &self.env)
    }

    fn target(&self) -> String {
        format!("={}:", self.name)
    }

    /// Each pane's id and key, which is empty for the user's own.
    pub fn panes(&self) -> Result<Vec<(String, String)>> {
        let format = format!("#{{pane_id}} #{{{KEY}}}");
        let listing = self.tmux()?.args(["list-panes", "-s", "-t", &self.target(), "-F", &format]).text()?;
        let windows = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(windows.map(|(id, key)| (id.to_owned(), key.to_owned())).collect())
    }

    /// Runs `command` in the pane `id`, or in a new window, and marks it with `key`. Gives its id.
    pub fn show(&self, id: Option<&str>, key: &str, command: &[&str]) -> Result<String> {
        let command = command.iter().map(|argument| literal(argument));
        let id = match id {
            Some(id) => {
                self.tmux()?.args(["respawn-pane", "-k", "-t", id, "--"]).args(command).run().map(|_| id.to_owned())
            }
            None => {
                let new = ["new-window", "-d", "-P", "-F", "#{pane_id}", "-t", &self.target(), "--"];
                self.tmux()?.args(new).args(command).text()
            }
        }?;
        self.tmux()?.args(["set-option", "-p", "-t", &id, KEY, &literal(key)]).run()?;
        Ok(id)
    }

    pub fn rename(&self, id: &str, title: &str) -> Result<()> {
        self.tmux()?.args(["rename-window", "-t", id, "--", &unexpanded(title)]).run().map(drop)
    }

    pub fn close(&self, id: &str) -> Result<()> {
        self.tmux()?.args(["kill-pane", "-t", id]).run().map(drop)
    }

    pub fn select(&self, id: &str) -> Result<()> {
        self.tmux()?.args(["select-window", "-t", id, ";", "select-pane", "-t", id]).run().map(drop)
    }

    /// Rings the bell in a window, which tmux then marks.
    pub fn ring(&self, id: &str) -> Result<()> {
        let terminal = self.tmux()?.args(["display-message", "-p", "-t", id, "#{pane_tty}"]).text()?;
        Ok(tty::ring_bell(Path::new(&terminal))?)
    }

    /// Puts this terminal on the session: for good from inside tmux, and otherwise until the user detaches.
    pub fn enter(&self) -> Result<()> {
        let verb = if self.env.get("TMUX").is_some() { "switch-client" } else { "attach-session" };
        let entered = self.tmux()?.args([verb, "-t", &self.target()]).in_foreground();
        entered
            .map_err(|it| Problem::new(format!("tmux: {}", it.cause), format!("Try `tmux attach -t {}`.", self.name)))
    }
}
