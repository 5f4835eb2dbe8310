//! The login that the user already has.

use std::cell::RefCell;
use std::time::Duration;

use super::{ForgeError, ForgeErrorKind, ForgeResult};
use crate::os::{Env, HostCommand, Stop};
use crate::secrets;

pub const GITHUB_TOKENS: &[&str] = &["GH_TOKEN", "GITHUB_TOKEN"];
pub const ENTERPRISE_TOKENS: &[&str] = &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
pub const GITEA_TOKENS: &[&str] = &["GITEA_TOKEN", "FORGEJO_TOKEN"];
/// The address of the server that those are for.
pub const GITEA_SERVER: &[&str] = &["GITEA_SERVER_URL", "FORGEJO_SERVER_URL"];

/// The variables in which the usual tools keep a forge's login. None of them reaches a sandbox.
pub const VARIABLES: &[&str] = &[
    "GH_HOST",
    "GH_CONFIG_DIR",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "GITEA_SERVER_URL",
    "FORGEJO_SERVER_URL",
];

/// Where one forge's token may be, in order.
#[derive(Clone)]
pub struct TokenSources {
    /// The key of its `[forges]` table, which need not exist.
    pub table: String,
    pub variables: Vec<String>,
    /// Its name for `gh`, if that is to be asked.
    pub gh_host: Option<String>,
}

pub struct Login {
    sources: TokenSources,
    env: Env,
    stop: Stop,
    token: RefCell<Option<String>>,
}

impl Login {
    pub fn new(sources: TokenSources, env: &Env, stop: &Stop) -> Self {
        Self { sources, env: env.clone(), stop: stop.clone(), token: RefCell::default() }
    }

    pub fn token(&self) -> ForgeResult<String> {
        if let Some(token) = self.token.borrow().clone() {
            return Ok(token);
        }
        let found = self.variable().map(|(_, value)| value.to_owned()).or_else(|| self.ask_gh());
        if self.stop.is_requested() {
            return Err(ForgeError::stopped());
        }
        let token = found.as_deref().unwrap_or_default().trim();
        if token.is_empty() {
            return Err(self.error("there is no login for"));
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(self.error("a space or another stray character is in the token for"));
        }
        secrets::learn([token]);
        self.token.replace(Some(token.to_owned()));
        Ok(token.to_owned())
    }

    /// The next request looks for a token again.
    pub fn forget(&self) {
        self.token.take();
    }

    pub fn rejected(&self) -> ForgeError {
        self.error("the token has expired or is not valid for")
    }

    fn variable(&self) -> Option<(&str, &str)> {
        self.sources.variables.iter().find_map(|name| Some((name.as_str(), self.env.get(name)?)))
    }

    fn ask_gh(&self) -> Option<String> {
        let host = self.sources.gh_host.as_ref()?;
        let mut gh = HostCommand::new("gh", &self.env).ok()?.within(Duration::from_secs(30)).stopped_by(&self.stop);
        if let Some(dir) = self.env.get("GH_CONFIG_DIR") {
            gh = gh.var("GH_CONFIG_DIR", dir);
        }
        gh.args(["auth", "token", "--hostname", host]).text().ok()
    }

    fn error(&self, what: &str) -> ForgeError {
        let TokenSources { table, variables, gh_host } = &self.sources;
        let remedy = match (self.variable(), gh_host, variables.first()) {
            (Some((name, _)), _, _) => format!("Export a valid token as {name}"),
            (None, Some(host), Some(name)) => format!("Run `gh auth login --hostname {host}`, or export {name}"),
            (None, Some(host), None) => format!("Run `gh auth login --hostname {host}`"),
            (None, None, Some(name)) => format!("Export a token that may write to the repository as {name}"),
            (None, None, None) => {
                format!(
                    "Export a token, name its variable as `token_env` under [forges.\"{table}\"] in your config.toml"
                )
            }
        };
        let next = format!("{remedy}, then run the command again.");
        ForgeError::new(ForgeErrorKind::NotLoggedIn, format!("{what} {table}"), next)
    }
}

#[test]
fn every_variable_that_is_read_is_taken_from_the_caller() {
    let read = [GITHUB_TOKENS, ENTERPRISE_TOKENS, GITEA_TOKENS, GITEA_SERVER].concat();
    assert!(read.iter().all(|name| VARIABLES.contains(name)));
}
