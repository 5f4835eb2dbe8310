//! Which credential Claude Code gets. Each goes only to the endpoint that it was set up with, and its own login file is
//! never read.

use serde_json::Value;

use crate::agents::json::{self, string};
use crate::agents::login::{Login, is_same_endpoint};
use crate::model::Agent;
use crate::os::{Env, Vars};
use crate::{Result, refuse};

pub const VARIABLES: &[&str] = &[
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "AWS_*",
    "CLOUD_ML_REGION",
    "VERTEX_REGION_*",
    "GOOGLE_APPLICATION_CREDENTIALS",
];

/// Each cloud provider: its switch, its name, and its settings.
const CLOUDS: [(&str, &str, &[&str]); 3] = [
    (
        "CLAUDE_CODE_USE_BEDROCK",
        "Amazon Bedrock",
        &[
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_REGION",
            "AWS_DEFAULT_REGION",
            "ANTHROPIC_BEDROCK_*",
        ],
    ),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", &["ANTHROPIC_VERTEX_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"]),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", &["ANTHROPIC_FOUNDRY_*"]),
];

pub const SERVICE_ACCOUNT_FILE: &str = ".config/gcloud/application_default_credentials.json";

const VENDOR: &str = "https://api.anthropic.com";
const URL: &str = "ANTHROPIC_BASE_URL";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// In the order in which Claude Code prefers them.
const KEYS: [(&str, &str); 2] = [(GATEWAY_TOKEN, "the token"), ("ANTHROPIC_API_KEY", "the API key")];

/// The user's `settings.json`.
pub fn settings(env: &Env) -> Value {
    json::file(&env.dir("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"))
}

pub fn login(agent: &Agent, env: &Env) -> Result<Login> {
    let endpoint = agent.base_url.as_deref().unwrap_or(VENDOR);
    let is_gateway = !is_same_endpoint(endpoint, VENDOR);
    let settings = settings(env);
    let url_in_settings = settings["env"][URL].as_str().or(env.get(URL));
    let is_set_up_in_settings = is_gateway && url_in_settings.is_some_and(|url| is_same_endpoint(url, endpoint));
    let settings = if is_set_up_in_settings { settings } else { Value::Null };

    let mut login = match Login::configured(agent, env, Some("ANTHROPIC_API_KEY"))? {
        Some(login) => login,
        None if let Some(login) = cloud_login(env)? => login,
        None if let Some(login) = login_in(&settings)? => login,
        None => exported_login(endpoint, is_set_up_in_settings, env)?,
    };
    // What goes with a gateway: its names for the models, and headers that may hold a further key.
    login.vars.extend(env.pick(&["ANTHROPIC_DEFAULT_*"]));
    if env.get(URL).is_some_and(|url| is_same_endpoint(url, endpoint)) {
        login.vars.extend(env.pick(&[HEADERS]));
    }
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        if name == HEADERS || name.starts_with("ANTHROPIC_DEFAULT_") {
            login.vars.insert(name.clone(), string(value));
        }
    }
    let headers = login.vars.get(HEADERS).into_iter().flat_map(|headers| headers.lines());
    login.secrets.extend(headers.filter_map(|header| Some(header.split_once(':')?.1.trim().to_owned())));
    if login.endpoints.is_empty() && !is_gateway {
        login.endpoints.push(VENDOR.to_owned());
    }
    Ok(login)
}

/// The key that `settings` have for their gateway.
fn login_in(settings: &Value) -> Result<Option<Login>> {
    for (variable, what) in KEYS {
        if let Some(key) = settings["env"][variable].as_str().filter(|key| !key.is_empty()) {
            return Ok(Some(Login {
                description: Some(format!("{what} in Claude Code's settings.json")),
                advice: format!("Put a valid {variable} in Claude Code's settings.json."),
                vars: Vars::from([(variable.to_owned(), key.to_owned())]),
                secrets: vec![key.to_owned()],
                ..Login::default()
            }));
        }
    }
    if settings["apiKeyHelper"].is_string() {
        refuse!(
            "Claude Code gets the key for its gateway from `apiKeyHelper`, which no sandbox can run",
            "Export that key, and name its variable as `api_key_env` under [agents.claude] in your config.toml."
        );
    }
    Ok(None)
}

fn exported_login(endpoint: &str, is_set_up_in_settings: bool, env: &Env) -> Result<Login> {
    if env.get(URL).is_some_and(|url| !is_same_endpoint(url, endpoint)) {
        refuse!(
            "this shell's login for Claude Code goes with its {URL}, and the agent has another endpoint",
            "Name the variable with that endpoint's key as `api_key_env` in your config.toml, or unset {URL}."
        );
    }
    // Of what a shell can have, only this variable is for gateways alone.
    if is_set_up_in_settings && env.get(URL).is_none() && env.get(GATEWAY_TOKEN).is_none() {
        refuse!(
            "Claude Code's settings.json names a gateway, and no key for it",
            "Export its key as {GATEWAY_TOKEN}. If it is to get this shell's other login, export {URL} too."
        );
    }
    if let Some(login) = KEYS.iter().find_map(|(variable, what)| Login::from_variable(env, variable, variable, what)) {
        return Ok(login);
    }
    const TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
    let Some(login) = Login::from_variable(env, TOKEN, TOKEN, "the Claude subscription") else {
        refuse!(
            "Claude Code has no login for unattended use",
            "Run `claude setup-token` and export the token as {TOKEN}, or export ANTHROPIC_API_KEY."
        );
    };
    let advice = format!("Run `claude setup-token`, and export the token as {TOKEN}.");
    // With only a token it does not know the plan, and takes Sonnet where the user's own terminal has Opus.
    Ok(Login { advice, is_subscription: true, default_model: Some("opus"), ..login })
}

fn cloud_login(env: &Env) -> Result<Option<Login>> {
    let is_on = |switch| env.get(switch).is_some_and(|value| !matches!(value, "0" | "false"));
    let Some((switch, name, settings)) = CLOUDS.into_iter().find(|(switch, ..)| is_on(switch)) else { return Ok(None) };
    let vars = env.pick(&[&[switch], settings].concat());
    let is_secret = |name: &str| ["KEY", "TOKEN"].iter().any(|word| name.contains(word));
    let mut secrets: Vec<_> = vars.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()).collect();
    let mut file = None;
    if let Some(path) = env.path("GOOGLE_APPLICATION_CREDENTIALS").filter(|_| switch.ends_with("VERTEX")) {
        let content = crate::Context::cannot(std::fs::read_to_string(&path), format_args!("read {}", path.display()))?;
        if content.contains("\"refresh_token\"") {
            refuse!(
                "GOOGLE_APPLICATION_CREDENTIALS holds a refresh token, and none may enter a sandbox",
                "Point it at the key of a service account."
            );
        }
        let account: Value = serde_json::from_str(&content).unwrap_or_default();
        secrets.extend(string(&account["private_key"]).lines().filter(|it| !it.starts_with('-')).map(str::to_owned));
        file = Some((SERVICE_ACCOUNT_FILE, content));
    }
    let advice = format!("Export valid credentials for {name}; files in your home directory are hidden from agents.");
    let endpoints = cloud_endpoints(switch, &vars);
    Ok(Some(Login {
        description: Some(format!("your {name} account")),
        is_subscription: false,
        advice,
        vars,
        file,
        secrets,
        endpoints,
        ..Login::default()
    }))
}

/// The services of the cloud provider that `switch` turns on.
fn cloud_endpoints(switch: &str, vars: &Vars) -> Vec<String> {
    let values = |names: &[&str], usual: &str| -> Vec<String> {
        let named = vars.iter().filter(|(name, _)| names.iter().any(|start| name.starts_with(start)));
        named.map(|(_, value)| value.clone()).chain([usual.to_owned()]).collect()
    };
    let hosts: Vec<String> = match switch {
        "CLAUDE_CODE_USE_BEDROCK" => {
            let regions = values(&["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1").into_iter();
            regions
                .flat_map(|region| ["bedrock", "bedrock-runtime"].map(|it| format!("{it}.{region}.amazonaws.com")))
                .collect()
        }
        "CLAUDE_CODE_USE_VERTEX" => {
            let regional = values(&["CLOUD_ML_REGION", "VERTEX_REGION_"], "us-east5").into_iter();
            let regional =
                regional.flat_map(|region| [format!("{region}-aiplatform"), format!("aiplatform.{region}.rep")]);
            let services = regional.chain(["aiplatform", "oauth2", "www"].map(str::to_owned));
            services.map(|service| format!("{service}.googleapis.com")).collect()
        }
        _ => Vec::from_iter(vars.get("ANTHROPIC_FOUNDRY_RESOURCE").map(|it| format!("{it}.services.ai.azure.com"))),
    };
    hosts.iter().map(|host| format!("https://{host}")).collect()
}
