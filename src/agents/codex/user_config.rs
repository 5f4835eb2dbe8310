//! The user's own `config.toml` for Codex.

use serde_json::Value;

use crate::agents::adapter::Preferences;
use crate::agents::json::optional_string;
use crate::os::Env;
use crate::text;

pub fn read(env: &Env) -> Value {
    let config = std::fs::read_to_string(env.dir("CODEX_HOME", ".codex").join("config.toml")).unwrap_or_default();
    toml::from_str(&text::as_typed(&config)).unwrap_or_default()
}

/// The name and the settings of the provider that the user has chosen in OpenAI's place.
pub fn own_provider(config: &Value) -> Option<(&str, &Value)> {
    let name = config["model_provider"].as_str().filter(|name| *name != "openai")?;
    Some((name, &config["model_providers"][name]))
}

/// The variables that hold the key and the headers for a provider of the user's own.
pub fn provider_variables(env: &Env) -> Vec<String> {
    let config = read(env);
    let Some((_, provider)) = own_provider(&config) else { return Vec::new() };
    let for_headers = provider["env_http_headers"].as_object().into_iter().flat_map(|headers| headers.values());
    for_headers.chain([&provider["env_key"]]).filter_map(optional_string).collect()
}

pub fn preferences(env: &Env) -> Preferences {
    let dir = env.dir("CODEX_HOME", ".codex");
    let config = read(env);
    let (base_url, api_key_env) = match (own_provider(&config), optional_string(&config["openai_base_url"])) {
        (Some((_, provider)), _) => (optional_string(&provider["base_url"]), optional_string(&provider["env_key"])),
        (None, Some(url)) => (Some(url), None),
        // Other tools read this variable too, so it goes only with an exported key, never with a stored login.
        (None, None) => {
            let key = ["OPENAI_API_KEY", "CODEX_API_KEY"].into_iter().find(|name| env.get(name).is_some());
            env.get("OPENAI_BASE_URL").map(str::to_owned).zip(key.map(str::to_owned)).unzip()
        }
    };
    let instructions = ["AGENTS.override.md", "AGENTS.md"].map(|name| dir.join(name));
    Preferences {
        model: optional_string(&config["model"]),
        effort: optional_string(&config["model_reasoning_effort"]),
        base_url,
        api_key_env,
        instructions: Vec::from_iter(instructions.into_iter().find(|it| it.exists())),
    }
}
