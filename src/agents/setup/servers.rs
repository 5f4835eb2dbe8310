//! An MCP server that the user has set up in an agent's program, for a role that names it.

use std::path::Path;

use serde_json::Value;

use crate::agents::json::{optional_string, string};
use crate::model::McpServer;
use crate::os::Env;
use crate::{Result, refuse, secrets};

/// The settings that give a server a login, or variables of the user's shell.
const LOGINS: [&str; 8] = [
    "headers",
    "headersHelper",
    "oauth",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "env_vars",
];

/// Nothing if no program has one called `name`, for all projects or the one at `root`.
pub fn users_server(name: &str, env: &Env, root: &Path) -> Option<Result<McpServer>> {
    let definition = crate::agents::adapters().find_map(|adapter| adapter.users_servers(env, root).remove(name))?;
    Some(convert(name, &definition))
}

fn convert(name: &str, definition: &Value) -> Result<McpServer> {
    let table = definition["env"].as_object().into_iter().flatten();
    let vars: Vec<_> = table.map(|(name, value)| (name.as_str(), string(value))).collect();
    let arguments = definition["args"].as_array().into_iter().flatten();
    let mut command: Vec<_> =
        [&definition["command"]].into_iter().chain(arguments).filter_map(optional_string).collect();
    let url = optional_string(&definition["url"]);

    let is_set = |value: &Value| !matches!(value.to_string().as_str(), "null" | "{}" | "[]");
    let has_login = LOGINS.iter().any(|key| is_set(&definition[key]));
    let has_key = vars.iter().any(|(name, value)| secrets::is_secret_name(name) || may_be_a_key(value));
    if has_login || has_key || command.iter().chain(&url).any(|word| may_be_a_key(word)) {
        refuse!(
            "your MCP server `{name}` seems to be set up with a credential, and none enters a sandbox unless you name it",
            "Define it under [mcp.{name}] in your config.toml, with the names of its variables as `env`."
        );
    }
    if definition["type"] == "sse" || command.is_empty() == url.is_none() {
        refuse!(
            "your MCP server `{name}` is neither a command nor a streamable HTTP address",
            "Define it as one of those under [mcp.{name}] in your config.toml."
        );
    }
    if !command.is_empty() && !vars.is_empty() {
        let assignments = vars.iter().map(|(name, value)| format!("{name}={value}"));
        command.splice(..0, ["env".to_owned()].into_iter().chain(assignments));
    }
    Ok(McpServer { command, url, env: Vec::new() })
}

fn may_be_a_key(word: &str) -> bool {
    let option = word.split('=').next().filter(|_| word.starts_with("--") || word.contains('='));
    let is_named_so = option.is_some_and(|option| secrets::is_secret_name(&option.replace('-', "_")));
    let has_password = url::Url::parse(word).is_ok_and(|url| url.password().is_some() || url.query().is_some());
    let is_found = secrets::looks_random(word) || !secrets::scan("", word.as_bytes()).is_empty();
    is_named_so || has_password || is_found || word.contains("${") || word.contains("Bearer ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_is_taken_over_only_without_credentials() {
        let plain =
            convert("a", &json!({"command": "npx", "args": ["-y", "docs"], "env": {"MODE": "x"}, "headers": {}}));
        assert_eq!(plain.unwrap().command, ["env", "MODE=x", "npx", "-y", "docs"]);
        assert!(convert("a", &json!({"type": "http", "url": "https://docs.test/mcp"})).is_ok());
        for definition in [
            json!({"command": "a", "env": {"GITHUB_TOKEN": "short"}}),
            json!({"command": "a", "env": {"B": "${C}"}}),
            json!({"command": "a", "args": ["--api-key", "short"]}),
            json!({"command": "a", "args": ["postgres://me:pw@host/db"]}),
            json!({"command": "a", "env_vars": ["B"]}),
            json!({"url": "https://docs.test/mcp?k=1"}),
            json!({"url": "https://docs.test/s/9fK2mQ7xLp4RtZ8vB3/mcp"}),
            json!({"url": "https://docs.test/mcp", "headers": {"X": "y"}}),
        ] {
            assert!(convert("a", &definition).unwrap_err().cause.contains("credential"), "{definition}");
        }
    }
}
