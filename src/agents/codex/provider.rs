//! How Codex reaches its model: by its built-in provider for OpenAI, or by one that we define.

use serde_json::{Map, Value, json};

use super::login::KEY_VARIABLE;
use super::user_config::{self, own_provider};
use crate::agents::adapter::StartRequest;
use crate::agents::json::{optional_string, string};
use crate::agents::login::Login;
use crate::model::Agent;
use crate::os::Env;
use crate::secrets;

/// Where the built-in provider looks.
pub const OWN_KEY_VARIABLE: &str = "CODEX_API_KEY";
pub const HEADER_VARIABLES: &str = "SUPERVISOR_HEADER_";
const ACCOUNT_VARIABLES: &[&str] = &["OPENAI_ORGANIZATION", "OPENAI_PROJECT"];

/// Gives `login` the provider that the user's own Codex would use for the agent's endpoint.
pub fn choose(agent: &Agent, env: &Env, login: &mut Login) {
    let config = user_config::read(env);
    let own = own_provider(&config).map(|(_, provider)| provider);
    let is_openai = own.is_none() && agent.base_url == optional_string(&config["openai_base_url"]);
    // Only that one has OpenAI's headers, its compaction and its routing of workspaces.
    if agent.base_url.is_none() || is_openai && !login.is_subscription {
        if let Some(key) = login.vars.remove(KEY_VARIABLE) {
            login.vars.insert(OWN_KEY_VARIABLE.to_owned(), key);
        }
        login.vars.extend(env.pick(ACCOUNT_VARIABLES));
        return;
    }
    // Longer waits are the workflow's, where the user can see them.
    let mut provider =
        json!({"name": "supervisor", "base_url": agent.base_url, "request_max_retries": 1, "stream_max_retries": 2});
    if login.file.is_some() {
        provider["requires_openai_auth"] = json!(true);
    } else if login.vars.contains_key(KEY_VARIABLE) {
        provider["env_key"] = json!(KEY_VARIABLE);
    }
    if let Some(own) = own.filter(|own| agent.base_url == optional_string(&own["base_url"])) {
        // It knows Azure by the name.
        for key in ["name", "query_params"].into_iter().filter(|key| !own[key].is_null()) {
            provider[key] = own[key].clone();
        }
        let parameters = table(&own["query_params"]).filter(|(name, _)| secrets::is_secret_name(name));
        login.secrets.extend(parameters.map(|(_, value)| string(value)));
        provider["env_http_headers"] = headers(own, env, login).into();
    }
    login.provider = Some(provider);
}

/// Nothing for the built-in one.
pub fn definition(request: &StartRequest) -> Option<Value> {
    // Its interface takes a key for that one only from a file, and we store none. The name brings the compaction.
    if request.reports.is_some() && request.login.vars.contains_key(OWN_KEY_VARIABLE) {
        return Some(json!({
            "name": "OpenAI",
            "base_url": request.role.agent.base_url.as_deref().unwrap_or("https://api.openai.com/v1"),
            "env_key": OWN_KEY_VARIABLE,
            "env_http_headers": {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
        }));
    }
    request.login.provider.clone()
}

/// Each by a variable, since a header may hold a further key and its configuration outlasts the session.
fn headers(provider: &Value, env: &Env, login: &mut Login) -> Map<String, Value> {
    let written = table(&provider["http_headers"]).map(|(header, value)| (header, string(value)));
    let exported = table(&provider["env_http_headers"])
        .filter_map(|(header, variable)| Some((header, env.get(variable.as_str()?)?.to_owned())));
    let mut headers = Map::new();
    for (number, (header, value)) in written.chain(exported).enumerate() {
        let variable = format!("{HEADER_VARIABLES}{number}");
        headers.insert(header.clone(), json!(variable));
        login.secrets.push(value.clone());
        login.vars.insert(variable, value);
    }
    headers
}

fn table(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
