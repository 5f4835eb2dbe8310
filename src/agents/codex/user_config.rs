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

/// The variable that holds the key for a provider of the user's own.
pub fn provider_variable(env: &Env) -> Option<String> {
    optional_string(&own_provider(&read(env))?.1["env_key"])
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
    Preferences {
        model: optional_string(&config["model"]),
        effort: optional_string(&config["model_reasoning_effort"]),
        base_url,
        api_key_env,
        instructions: ["AGENTS.override.md", "AGENTS.md"].map(|name| dir.join(name)).into_iter().find(|it| it.exists()),
    }
}
