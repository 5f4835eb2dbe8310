//! The flags and files that Codex is started with.

use serde_json::{Value, json};

use super::login::KEY_VARIABLE;
use super::provider::{self, HEADER_VARIABLES, OWN_KEY_VARIABLE};
use super::setup;
use crate::agents::adapter::{Invocation, StartRequest, vars};
use crate::agents::hooks;
use crate::agents::schemas::{self, Strictness};
use crate::agents::setup::Holds;
use crate::model::{McpServer, Role, RoleKind};
use crate::{Result, refuse};

pub fn build(request: &StartRequest) -> Result<Invocation> {
    let hooks = hooks::with_ours(hooks::of_project(request), request, &["PreToolUse"])?;
    let mut invocation = Invocation {
        vars: vars([("CODEX_HOME", &request.home.join(".codex").to_string_lossy())]),
        home_files: vec![
            (".codex/config.toml", configuration(request)?),
            (".codex/hooks.json", json!({"hooks": hooks}).to_string()),
        ],
        sealed: setup::SEALED,
        ..Invocation::default()
    };
    let schema = request.files.join("schema.json").to_string_lossy().into_owned();
    let argument = hooks::prompt_argument(request.prompt, &request.files);
    let mut args = Vec::from_iter(request.reports.is_none().then_some("exec"));
    args.extend(request.resume.map(|_| "resume"));
    // Codex's own sandbox can fail to nest in ours, and then every command fails while the turn succeeds.
    args.push("--dangerously-bypass-approvals-and-sandbox");
    if request.reports.is_some() {
        if !request.is_confined && request.checkout.join(".codex").exists() {
            refuse!(
                "Codex's interface would load this change's `.codex`, and only the sandbox can hide it",
                "Turn the sandbox on, or run without --interactive."
            );
        }
        // Its daemon would copy 400 MB, and its hooks are ours.
        args.extend(["--no-daemon", "--dangerously-bypass-hook-trust", "--"]);
        args.extend(request.resume.into_iter().chain([argument.as_str()]));
        invocation.files.push((hooks::PROMPT_FILE, request.prompt.to_owned()));
        invocation.covered = vec![".codex".into(), ".agents".into()];
    } else {
        args.extend(["--json", "--skip-git-repo-check"]);
        // The user has agreed to them with us.
        if !request.setup.automation.hooks.is_empty() {
            args.push("--dangerously-bypass-hook-trust");
        }
        if let Some(content) = schemas::of_role(request.role, Strictness::Strict) {
            args.extend(["--output-schema", &schema]);
            invocation.files.push(("schema.json", content));
        }
        args.extend(request.resume.into_iter().chain(["-"]));
        invocation.input = request.prompt.to_owned();
    }
    Ok(Invocation { args: args.into_iter().map(str::to_owned).collect(), ..invocation })
}

/// A skill loads when a prompt mentions its name, which a diff or a log can. There is no switch for all of them.
fn skills_to_disable(request: &StartRequest) -> Vec<Value> {
    let may_have_some = [".agents", ".codex"].iter().any(|dir| request.checkout.join(dir).symlink_metadata().is_ok());
    if !may_have_some && request.role.kind != RoleKind::Judge {
        return Vec::new();
    }
    let files = walkdir::WalkDir::new(request.checkout).into_iter().flatten();
    let skills = files.filter(|file| file.file_name() == "SKILL.md").filter_map(|file| {
        let path = request.work.join(file.path().strip_prefix(request.checkout).ok()?);
        Some(json!({"path": path.to_string_lossy(), "enabled": false}))
    });
    skills.collect()
}

fn configuration(request: &StartRequest) -> Result<String> {
    let Role { agent, effort, .. } = request.role;
    let automation = &request.setup.automation;
    // Its interface asks about a folder that is not trusted. There, the folder's settings are covered instead.
    let trust = if request.reports.is_some() { "trusted" } else { "untrusted" };
    let mut config = json!({
        "developer_instructions": request.system.to_owned() + &setup::list_of_skills(request.setup, &request.home),
        "approval_policy": "never",
        "web_search": if request.role.web { "live" } else { "disabled" },
        "check_for_update_on_startup": false,
        "cli_auth_credentials_store": "file",
        // A login shell would reset PATH.
        "allow_login_shell": false,
        "project_doc_max_bytes": 0,
        "projects": {request.work.to_string_lossy(): {"trust_level": trust}},
        "skills": {"include_instructions": false, "bundled": {"enabled": false}, "config": skills_to_disable(request)},
        "analytics": {"enabled": false},
        "agents": {"enabled": request.setup.has(Holds::Subagents)},
        "mcp_servers": automation.servers,
        "shell_environment_policy": {"exclude": [KEY_VARIABLE, OWN_KEY_VARIABLE, format!("{HEADER_VARIABLES}*")], "set": automation.vars},
        "features": {"apps": false, "plugins": false, "goals": false, "sleep_tool": false, "unbounded_connection_retries": false},
    });
    if request.reports.is_some() {
        // Its interface would open with an offer of the model's successor, unless that very offer is marked as seen.
        let seen = json!({"gpt-5.5": "gpt-6-sol", "gpt-5.6-sol": "gpt-6-sol", "gpt-5.6-terra": "gpt-6-sol", "gpt-5.6-luna": "gpt-6-luna"});
        config["notice"] = json!({"model_migrations": seen, "hide_rate_limit_model_nudge": true});
        // A recap costs a request that it reports nowhere.
        config["tui"] = json!({"auto_recap": false});
    }
    if let Some(url) = &agent.base_url {
        // Otherwise a subscription's side requests would go past the gateway.
        config["chatgpt_base_url"] = json!(url);
    }
    for (name, McpServer { command, url, env }) in request.mcp {
        let mut server = match command.split_first() {
            Some((command, args)) => json!({"command": command, "args": args, "env_vars": env}),
            None => json!({"url": url}),
        };
        server["default_tools_approval_mode"] = json!("approve");
        // Long enough for the project's checks.
        server["tool_timeout_sec"] = json!(3600);
        // Otherwise the model would be told only the server's name, and have to search for its tools.
        server["required"] = json!(true);
        server["omit_tools_from"] = json!(["deferred"]);
        config["mcp_servers"][name] = server;
    }
    if let Some(mut provider) = provider::definition(request) {
        // Most models have no other way to search.
        provider["supports_standalone_web_search"] = json!(request.role.web);
        config["model_provider"] = json!("supervisor");
        config["model_providers"] = json!({"supervisor": provider});
    } else if let Some(url) = &agent.base_url {
        config["openai_base_url"] = json!(url);
    }
    for (key, value) in [("model", &agent.model), ("model_reasoning_effort", effort)] {
        if let Some(value) = value {
            config[key] = json!(value);
        }
    }
    Ok(toml::to_string(&config)?)
}
