//! The one credential that a session runs on.

use url::Url;

use crate::model::Agent;
use crate::os::{Env, Vars};
use crate::{Result, refuse};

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
    /// The model to ask for when nobody has chosen one, where the program's own choice would be a smaller one.
    pub default_model: Option<&'static str>,
    /// The program's settings for the endpoint, in its own form. Absent for those that it has built in.
    pub provider: Option<serde_json::Value>,
}

impl Login {
    /// The secret in the user's `source` variable, given to the agent as `variable`.
    pub(super) fn from_variable(env: &Env, source: &str, variable: &str, what: &str) -> Option<Self> {
        let secret = env.get(source)?.to_owned();
        Some(Self {
            description: Some(format!("{what} in {source}")),
            is_subscription: false,
            advice: format!("Set {source} to a valid one."),
            vars: Vars::from([(variable.to_owned(), secret.clone())]),
            secrets: vec![secret],
            ..Self::default()
        })
    }

    /// The key that the agent's configuration names, which then no other login may stand in for.
    pub(super) fn configured(agent: &Agent, env: &Env, variable: Option<&str>) -> Result<Option<Self>> {
        let Some(source) = &agent.api_key_env else { return Ok(None) };
        match Self::from_variable(env, source, variable.unwrap_or(source), "the API key") {
            None => {
                refuse!("no login: `api_key_env` names {source}, which is not set", "Export {source} in this shell.")
            }
            login => Ok(login),
        }
    }
}

pub fn is_same_endpoint(one: &str, other: &str) -> bool {
    one == other || Url::parse(one).is_ok_and(|one| Url::parse(other).is_ok_and(|other| one.origin() == other.origin()))
}
