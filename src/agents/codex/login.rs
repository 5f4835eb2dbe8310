//! Which credential Codex gets.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::user_config::{self, own_provider};
use crate::agents::adapter::vars;
use crate::agents::json::{optional_string, string};
use crate::agents::login::{Login, is_same_endpoint};
use crate::model::Agent;
use crate::os::{Env, Vars};
use crate::{Result, refuse};

pub const VARIABLES: &[&str] =
    &["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"];

pub const LOGIN_FILE: &str = ".codex/auth.json";

pub const KEY_VARIABLE: &str = "SUPERVISOR_API_KEY";

pub fn login(agent: &Agent, env: &Env) -> Result<Login> {
    let mut login = chosen_login(agent, env)?;
    let vendor = if login.is_subscription { "https://chatgpt.com" } else { "https://api.openai.com" };
    if agent.base_url.as_deref().is_none_or(|url| is_same_endpoint(url, vendor)) {
        login.endpoints.push(vendor.to_owned());
    }
    Ok(login)
}

/// In the order in which Codex itself prefers them.
fn chosen_login(agent: &Agent, env: &Env) -> Result<Login> {
    let key = |source: &str| Login::from_variable(env, source, KEY_VARIABLE, "the API key");
    if let Some(login) = Login::configured(agent, env, Some(KEY_VARIABLE))? {
        return Ok(login);
    }
    match own_provider(&user_config::read(env)) {
        Some((name, _)) if agent.base_url.is_none() => refuse!(
            "Codex is set to use the provider `{name}`, whose address its config.toml does not give",
            "Give the agent a `base_url` under [agents] in your config.toml."
        ),
        // No login for OpenAI may go to a provider that does not ask for it.
        Some((_, provider))
            if agent.base_url == optional_string(&provider["base_url"]) && provider["requires_openai_auth"] != true =>
        {
            let advice = "Name the variable that holds its key as `env_key` in Codex's config.toml.".to_owned();
            return Ok(provider["env_key"].as_str().and_then(key).unwrap_or(Login { advice, ..Login::default() }));
        }
        _ => {}
    }
    if let Some(login) = key("CODEX_API_KEY") {
        return Ok(login);
    }
    match stored_login(env)?.or_else(|| key("OPENAI_API_KEY")) {
        Some(login) => Ok(login),
        None if matches!(user_config::read(env)["cli_auth_credentials_store"].as_str(), Some("keyring" | "auto")) => {
            refuse!(
                "Codex is set to keep its login in your keyring, which the supervisor does not read",
                "Set `cli_auth_credentials_store = \"file\"` in Codex's config.toml and run `codex login`, or export CODEX_API_KEY."
            )
        }
        None => refuse!("Codex is not logged in", "Run `codex login`, or export CODEX_API_KEY."),
    }
}

/// The user's login without its refresh token. That one works only once, so using a copy would log them out.
fn stored_login(env: &Env) -> Result<Option<Login>> {
    let stored = std::fs::read(env.dir("CODEX_HOME", ".codex").join("auth.json")).unwrap_or_default();
    let stored: Value = serde_json::from_slice(&stored).unwrap_or_default();
    let advice = "Run `codex login`.".to_owned();
    let tokens = &stored["tokens"];
    let Some(access) = tokens["access_token"].as_str().filter(|_| stored["auth_mode"] != "apikey") else {
        return Ok(stored["OPENAI_API_KEY"].as_str().map(|key| Login {
            description: Some("the API key from `codex login`".to_owned()),
            is_subscription: false,
            advice,
            vars: vars([(KEY_VARIABLE, key)]),
            secrets: vec![key.to_owned()],
            ..Login::default()
        }));
    };
    if expiry(access).is_some_and(|second| second <= Timestamp::now().as_second()) {
        refuse!("the Codex login has expired", "Start `codex` once to renew it, or run `codex login`.");
    }
    let file = json!({
        "auth_mode": "chatgptAuthTokens",
        "last_refresh": Timestamp::now(),
        "tokens": {"id_token": tokens["id_token"], "access_token": access, "account_id": tokens["account_id"], "refresh_token": ""},
    });
    Ok(Some(Login {
        description: Some("the ChatGPT subscription from `codex login`".to_owned()),
        is_subscription: true,
        advice,
        vars: Vars::new(),
        file: Some((LOGIN_FILE, file.to_string())),
        secrets: vec![access.to_owned(), string(&tokens["id_token"])],
        ..Login::default()
    }))
}

fn expiry(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()
}
