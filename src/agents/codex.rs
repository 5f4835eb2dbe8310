//! Codex.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::*;
use crate::model::How;
use crate::text;

pub const VARIABLES: &[&str] = &["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"];

/// The variable that holds the key for a provider of the user's own.
pub fn provider_variable(env: &Env) -> Option<String> {
    owned(&own_provider(&user_config(env))?.1["env_key"])
}

pub const LOGIN_FILE: &str = ".codex/auth.json";

const KEY_VARIABLE: &str = "SUPERVISOR_API_KEY";

pub struct Codex;

impl Adapter for Codex {
    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        let mut login = chosen_login(agent, env)?;
        let vendor = if login.is_subscription { "https://chatgpt.com" } else { "https://api.openai.com" };
        if agent.base_url.as_deref().is_none_or(|url| is_same_endpoint(url, vendor)) {
            login.endpoints.push(vendor.to_owned());
        }
        Ok(login)
    }

    fn preferences(&self, env: &Env) -> Preferences {
        let (dir, config) = (env.dir("CODEX_HOME", ".codex"), user_config(env));
        let (base_url, api_key_env) = match (own_provider(&config), owned(&config["openai_base_url"])) {
            (Some((_, provider)), _) => (owned(&provider["base_url"]), owned(&provider["env_key"])),
            (None, Some(url)) => (Some(url), None),
            // Other tools read this variable too, so it goes only with an exported key, never with a stored login.
            (None, None) => {
                let key = ["OPENAI_API_KEY", "CODEX_API_KEY"].into_iter().find(|name| env.get(name).is_some());
                env.get("OPENAI_BASE_URL").map(str::to_owned).zip(key.map(str::to_owned)).unzip()
            }
        };
        Preferences {
            model: owned(&config["model"]),
            effort: owned(&config["model_reasoning_effort"]),
            base_url,
            api_key_env,
            instructions: ["AGENTS.override.md", "AGENTS.md"]
                .map(|name| dir.join(name))
                .into_iter()
                .find(|it| it.exists()),
        }
    }

    fn needless_urls(&self) -> &[&str] {
        // For its announcements. No setting turns that off.
        &["https://raw.githubusercontent.com"]
    }

    fn invocation(&self, turn: &Turn) -> Result<Invocation> {
        let mut invocation = Invocation {
            vars: vars([("CODEX_HOME", &turn.home.join(".codex").to_string_lossy())]),
            home_files: vec![(".codex/config.toml", configuration(turn)?)],
            ..Invocation::default()
        };
        let schema = turn.files.join("schema.json").to_string_lossy().into_owned();
        let argument = hooks::prompt_argument(turn.prompt, &turn.files);
        let mut args = Vec::from_iter(turn.reports.is_none().then_some("exec"));
        args.extend(turn.resume.map(|_| "resume"));
        // Codex's own sandbox can fail to nest in ours, and then every command fails while the turn succeeds.
        args.push("--dangerously-bypass-approvals-and-sandbox");
        if let Some(reports) = &turn.reports {
            if !turn.is_confined && turn.checkout.join(".codex").exists() {
                refuse!(
                    "Codex's interface would load this change's `.codex`, and only the sandbox can hide it",
                    "Turn the sandbox on, or run without --interactive."
                );
            }
            // Its daemon would copy 400 MB, and its hooks are ours.
            args.extend(["--no-daemon", "--dangerously-bypass-hook-trust", "--"]);
            args.extend(turn.resume.into_iter().chain([argument.as_str()]));
            invocation.home_files.push((".codex/hooks.json", hooks::settings(reports, &["PreToolUse"])?.to_string()));
            invocation.files.push((hooks::PROMPT_FILE, turn.prompt.to_owned()));
            invocation.covered = vec![".codex", ".agents"];
        } else {
            args.extend(["--json", "--skip-git-repo-check"]);
            if let Some(content) = answers::schema(turn.role, true) {
                args.extend(["--output-schema", &schema]);
                invocation.files.push(("schema.json", content));
            }
            args.extend(turn.resume.into_iter().chain(["-"]));
            invocation.input = turn.prompt.to_owned();
        }
        Ok(Invocation { args: args.into_iter().map(str::to_owned).collect(), ..invocation })
    }

    fn read_transcript(&self, lines: &str, turn: &str) -> Option<Report> {
        let events = json_lines(lines).filter_map(|mut line| line.get_mut("payload").map(Value::take));
        events.filter(|event| event["turn_id"] == turn).find_map(|event| match event["type"].as_str()? {
            "task_complete" => Some(Report::Ended(read_failure(event["error"]["message"].as_str()?))),
            "turn_aborted" => Some(Report::Paused),
            _ => None,
        })
    }

    fn read(&self, lines: &str, role: RoleKind) -> Vec<Report> {
        read_json_lines(lines, |event| read_event(event, role))
    }

    /// Without these it runs no commands, yet exits as if all were well.
    fn companions(&self, program: &Path) -> Vec<PathBuf> {
        let package = program.ancestors().nth(2).filter(|dir| dir.join("codex-package.json").exists());
        vec![package.map_or_else(|| program.with_file_name("codex-code-mode-host"), Path::to_owned)]
    }
}

/// In the order in which Codex itself prefers them.
fn chosen_login(agent: &Agent, env: &Env) -> Result<Login> {
    let key = |source: &str| Login::from_variable(env, source, KEY_VARIABLE, "the API key");
    if let Some(login) = Login::configured(agent, env, Some(KEY_VARIABLE))? {
        return Ok(login);
    }
    match own_provider(&user_config(env)) {
        Some((name, _)) if agent.base_url.is_none() => refuse!(
            "Codex is set to use the provider `{name}`, whose address its config.toml does not give",
            "Give the agent a `base_url` under [agents] in your config.toml."
        ),
        // No login for OpenAI may go to a provider that does not ask for it.
        Some((_, provider))
            if agent.base_url == owned(&provider["base_url"]) && provider["requires_openai_auth"] != true =>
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
        None => refuse!("Codex is not logged in", "Run `codex login`, or export CODEX_API_KEY."),
    }
}

fn owned(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn user_config(env: &Env) -> Value {
    let config = std::fs::read_to_string(env.dir("CODEX_HOME", ".codex").join("config.toml")).unwrap_or_default();
    toml::from_str(&text::as_typed(&config)).unwrap_or_default()
}

/// The name and the settings of the provider that the user has chosen in OpenAI's place.
fn own_provider(config: &Value) -> Option<(&str, &Value)> {
    let name = config["model_provider"].as_str().filter(|name| *name != "openai")?;
    Some((name, &config["model_providers"][name]))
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
            file: None,
            secrets: vec![key.to_owned()],
            endpoints: Vec::new(),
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
        endpoints: Vec::new(),
    }))
}

fn expiry(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()
}

fn configuration(turn: &Turn) -> Result<String> {
    let Role { agent, effort, kind, .. } = turn.role;
    // A provider of our own, since the built-in one takes no limits on retries.
    let mut provider = json!({"name": "supervisor", "request_max_retries": 1, "stream_max_retries": 2});
    if turn.login.file.is_some() {
        provider["requires_openai_auth"] = json!(true);
    } else if turn.login.vars.contains_key(KEY_VARIABLE) {
        provider["env_key"] = json!(KEY_VARIABLE);
        provider["base_url"] = json!("https://api.openai.com/v1");
    }
    // A skill loads when a prompt mentions its name, which a diff can. There is no switch for all of them.
    let files =
        (*kind == RoleKind::Judge).then(|| walkdir::WalkDir::new(turn.checkout)).into_iter().flatten().flatten();
    let skills = files.filter(|file| file.file_name() == "SKILL.md").filter_map(|file| {
        let path = turn.work.join(file.path().strip_prefix(turn.checkout).ok()?);
        Some(json!({"path": path.to_string_lossy(), "enabled": false}))
    });
    // Its interface asks about a folder that is not trusted. There, the folder's settings are covered instead.
    let trust = if turn.reports.is_some() { "trusted" } else { "untrusted" };
    let mut config = json!({
        "model_provider": "supervisor",
        "developer_instructions": turn.system,
        "approval_policy": "never",
        "web_search": if turn.role.web { "live" } else { "disabled" },
        "check_for_update_on_startup": false,
        "cli_auth_credentials_store": "file",
        // A login shell would reset PATH.
        "allow_login_shell": false,
        "project_doc_max_bytes": 0,
        "projects": {turn.work.to_string_lossy(): {"trust_level": trust}},
        "skills": {"include_instructions": false, "config": skills.collect::<Vec<_>>()},
        "analytics": {"enabled": false},
        "agents": {"enabled": false},
        "shell_environment_policy": {"exclude": [KEY_VARIABLE]},
        "features": {"apps": false, "plugins": false, "goals": false, "sleep_tool": false, "unbounded_connection_retries": false},
    });
    if turn.reports.is_some() {
        // Its interface would open with an offer of the model's successor, unless that very offer is marked as seen.
        let seen = json!({"gpt-5.5": "gpt-6-sol", "gpt-5.6-sol": "gpt-6-sol", "gpt-5.6-terra": "gpt-6-sol", "gpt-5.6-luna": "gpt-6-luna"});
        config["notice"] = json!({"model_migrations": seen, "hide_rate_limit_model_nudge": true});
        // A recap costs a request that it reports nowhere.
        config["tui"] = json!({"auto_recap": false});
    }
    if let Some(url) = &agent.base_url {
        provider["base_url"] = json!(url);
        // Otherwise a subscription's side requests would go past the gateway.
        config["chatgpt_base_url"] = json!(url);
    }
    for (name, McpServer { command, url, env }) in turn.mcp {
        let mut server = match command.split_first() {
            Some((command, args)) => json!({"command": command, "args": args, "env_vars": env}),
            None => json!({"url": url}),
        };
        // Long enough for the project's checks.
        (server["default_tools_approval_mode"], server["tool_timeout_sec"]) = (json!("approve"), json!(3600));
        // Otherwise the model would be told only the server's name, and have to search for its tools.
        (server["required"], server["omit_tools_from"]) = (json!(true), json!(["deferred"]));
        config["mcp_servers"][name] = server;
    }
    // Most models have no other way to search.
    provider["supports_standalone_web_search"] = json!(turn.role.web);
    config["model_providers"] = json!({"supervisor": provider});
    for (key, value) in [("model", &agent.model), ("model_reasoning_effort", effort)] {
        if let Some(value) = value {
            config[key] = json!(value);
        }
    }
    Ok(toml::to_string(&config)?)
}

fn read_event(event: &Value, role: RoleKind) -> Vec<Report> {
    let item = &event["item"];
    match (event["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("thread.started", _) => vec![Report::Opened(string(&event["thread_id"]))],
        ("item.started", "command_execution") => {
            vec![Report::Did(format!("$ {}", without_shell(&string(&item["command"]))))]
        }
        ("item.started", "mcp_tool_call") => vec![Report::Did(string(&item["tool"]))],
        ("item.completed", "command_execution") => vec![Report::Saw(string(&item["aggregated_output"]))],
        ("item.completed", "file_change") => {
            let edit = |change: &Value| Report::Did(format!("{} {}", string(&change["kind"]), string(&change["path"])));
            item["changes"].as_array().into_iter().flatten().map(edit).collect()
        }
        ("item.completed", "agent_message") => {
            let text = string(&item["text"]);
            let is_verdict = role != RoleKind::Writer && text.starts_with('{');
            (!is_verdict).then(|| Report::Said(text.clone())).into_iter().chain([Report::Answered(text)]).collect()
        }
        ("item.completed", "error") => vec![Report::Warned(string(&item["message"]))],
        ("error", _) => vec![Report::Warned(string(&event["message"]))],
        ("turn.completed", _) => vec![Report::Ended(Ending::new(How::Finished, ""))],
        ("turn.failed", _) => vec![Report::Ended(read_failure(&string(&event["error"]["message"])))],
        _ => Vec::new(),
    }
}

/// `/bin/bash -c 'ls -l'` reads better as `ls -l`.
pub(super) fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, script]) if flag == "-c" || flag == "-lc" => script.clone(),
        _ => command.to_owned(),
    }
}

/// Codex reports a failure only in words.
fn read_failure(message: &str) -> Ending {
    const SIGNS: [(How, &[&str]); 4] = [
        (How::NotLoggedIn, &["status 401", "status 403"]),
        (How::UsageLimit, &["usage limit", "quota exceeded"]),
        (How::RateLimited, &["status: 429", "status 429", "rate limit"]),
        (
            How::Overloaded,
            &["status 5", "status: 5", "high demand", "at capacity", "overloaded", "connection failed", "disconnected"],
        ),
    ];
    let lower = message.to_lowercase();
    let known = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)));
    let how = known.map_or(How::Crashed, |(how, _)| *how);
    let resets_at = reset_time(message, Timestamp::now(), TimeZone::system()).filter(|_| how == How::UsageLimit);
    Ending { resets_at, ..Ending::new(how, message) }
}

/// It gives the local time, to the minute, and the date unless that is today's.
fn reset_time(message: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    let when = message.rsplit_once("ry again at ")?.1.trim_end_matches('.');
    let when = match when.split_once(", ") {
        Some((day, rest)) => format!("{} {rest}", day.trim_end_matches(char::is_alphabetic)),
        None => format!("{} {when}", now.to_zoned_datetime(zone.clone()).strftime("%b %d %Y")),
    };
    Some(DateTime::strptime("%b %d %Y %I:%M %p", when).ok()?.to_zoned_datetime(zone).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_read_as_a_local_time() {
        let (now, zone) = ("2026-12-31T23:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        for (message, expected) in [
            ("You’ve hit your usage limit. Try again at 6:29 AM.", Some("2027-01-01T04:29:00Z")),
            ("… or try again at Jan 2nd, 2027 5:07 PM.", Some("2027-01-02T15:07:00Z")),
            ("… or try again later.", None),
        ] {
            assert_eq!(reset_time(message, now, zone.clone()).map(|at| at.to_string()).as_deref(), expected);
        }
    }
}
