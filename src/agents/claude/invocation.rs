//! The flags and files that Claude Code is started with.

use serde_json::{Value, json};

use super::setup;
use crate::Result;
use crate::agents::adapter::{Invocation, StartRequest, vars};
use crate::agents::hooks;
use crate::agents::schemas::{self, Strictness};
use crate::agents::setup::Holds;
use crate::model::{McpServer, Role, RoleKind};

pub fn build(request: &StartRequest) -> Result<Invocation> {
    let Role { kind, agent, effort, .. } = request.role;
    let has_skills = request.setup.has(Holds::Skills) || request.setup.has(Holds::Commands);
    let tools = match kind {
        RoleKind::Writer if has_skills => "Bash,Read,Edit,Write,Grep,Glob,NotebookEdit,Task,TaskStop,Skill",
        RoleKind::Writer => "Bash,Read,Edit,Write,Grep,Glob,NotebookEdit,Task,TaskStop",
        RoleKind::Reader | RoleKind::Judge => "Bash,Read,Edit,Write,Grep,Glob",
    };
    let tools = &format!("{tools}{}", if request.role.web { ",WebFetch,WebSearch" } else { "" });
    let server = |server: &McpServer| match server.command.split_first() {
        Some((command, args)) => json!({"command": command, "args": args, "alwaysLoad": true}),
        None => json!({"type": "http", "url": server.url, "alwaysLoad": true}),
    };
    let mut servers = request.setup.automation.servers.clone();
    servers.extend(request.mcp.iter().map(|(name, it)| (name.clone(), server(it))));
    let allowed = &servers.keys().fold(tools.clone(), |allowed, server| format!("{allowed},mcp__{server}"));
    let mcp = request.files.join("mcp.json").to_string_lossy().into_owned();
    let system = request.files.join("system.md").to_string_lossy().into_owned();
    let settings_file = request.files.join("settings.json").to_string_lossy().into_owned();
    let mut args = vec!["--mcp-config", &mcp, "--tools", tools, "--settings", &settings_file];
    // Nothing is loaded from the checkout: no hooks, servers, skills or instructions. A writer's home is our making.
    let (sources, sealed) = if *kind == RoleKind::Writer { ("user", setup::SEALED) } else { ("", &[][..]) };
    args.extend(["--setting-sources", sources, "--strict-mcp-config", "--append-system-prompt-file", &system]);
    let plugins = plugin_dirs(request);
    args.extend(plugins.iter().flat_map(|dir| ["--plugin-dir", dir]));
    // The bypass is for a real sandbox only, and is refused to root.
    if request.is_confined {
        args.push("--dangerously-skip-permissions");
    } else {
        args.extend(["--permission-mode", "dontAsk", "--allowedTools", allowed]);
    }
    let schema = schemas::of_role(request.role, Strictness::Lenient);
    let options = [
        ("--model", agent.model.as_deref().or(request.login.default_model)),
        ("--effort", effort.as_deref()),
        ("--resume", request.resume),
        ("--json-schema", schema.as_deref()),
    ];
    for (flag, value) in options {
        if let Some(value) = value {
            args.extend([flag, value]);
        }
    }
    // A command that outlasts its timeout is ended, and a build can take long.
    let timeouts = vars([("BASH_DEFAULT_TIMEOUT_MS", "600000"), ("BASH_MAX_TIMEOUT_MS", "3600000")]);
    let ours = vars([
        // Otherwise work would go on after the turn has ended, or keep it from ending.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
        ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
        // A title costs a request that it reports nowhere.
        ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
        // Longer waits are the workflow's, where the user can see them.
        ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ]);
    let mut vars = timeouts;
    vars.extend(request.setup.automation.vars.clone());
    vars.extend(ours);
    vars.extend(agent.base_url.clone().map(|url| ("ANTHROPIC_BASE_URL".to_owned(), url)));
    let mut invocation = Invocation {
        args: args.into_iter().map(str::to_owned).collect(),
        vars,
        files: vec![
            ("system.md", request.system.to_owned()),
            ("mcp.json", json!({"mcpServers": servers}).to_string()),
            ("settings.json", settings(request)?.to_string()),
        ],
        sealed,
        ..Invocation::default()
    };
    if *kind == RoleKind::Writer {
        invocation.home_files.push((".claude/settings.json", carried_settings(request)));
    }
    match &request.reports {
        Some(_) => make_interactive(&mut invocation, request),
        None => {
            invocation.args.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));
            // Only these give a response's usage as soon as it is known.
            invocation.args.push("--include-partial-messages".to_owned());
            invocation.input = request.prompt.to_owned();
            // It can hold settings too, and an earlier turn may have written it.
            invocation.home_files.push((".claude.json", "{}".to_owned()));
            // Otherwise `@path` in a task or a diff would pull that file in. But the list of skills is an attachment too.
            if !has_skills {
                invocation.vars.insert("CLAUDE_CODE_DISABLE_ATTACHMENTS".to_owned(), "1".to_owned());
            }
        }
    }
    Ok(invocation)
}

fn plugin_dirs(request: &StartRequest) -> Vec<String> {
    let has_files = |dir: &&String| request.setup.files.keys().any(|path| path.starts_with(&format!("{dir}/")));
    let dirs = request.setup.plugins.iter().filter(has_files);
    dirs.map(|dir| request.home.join(dir).to_string_lossy().into_owned()).collect()
}

/// Those that must hold.
fn settings(request: &StartRequest) -> Result<Value> {
    let deny: Vec<_> = request.setup.deny.iter().map(|rule| setup::anchored(rule, &request.work)).collect();
    Ok(json!({
        "permissions": {"deny": deny},
        "hooks": hooks::with_ours(hooks::Table::new(), request, &["StopFailure"])?,
        "skipDangerousModePermissionPrompt": true,
    }))
}

/// In a file of their own, since it skips a whole file for one wrong value.
fn carried_settings(request: &StartRequest) -> String {
    let mut settings = request.setup.settings.clone();
    settings.insert("hooks".to_owned(), hooks::of_project(request).into());
    Value::Object(settings).to_string()
}

/// Answers beforehand every question that it would ask at its start.
fn make_interactive(invocation: &mut Invocation, request: &StartRequest) {
    let key = request
        .login
        .vars
        .get("ANTHROPIC_API_KEY")
        .map(|key| &key[key.floor_char_boundary(key.len().saturating_sub(20))..]);
    let state = json!({
        "hasCompletedOnboarding": true,
        // It draws with the terminal's own palette, so it suits a light one too.
        "theme": "dark-ansi",
        "projects": {request.work.to_string_lossy(): {"hasTrustDialogAccepted": true}},
        "customApiKeyResponses": {"approved": Vec::from_iter(key)},
    });
    invocation.home_files.push((".claude.json", state.to_string()));
    invocation.files.push((hooks::PROMPT_FILE, request.prompt.to_owned()));
    invocation.args.extend(["--".to_owned(), hooks::prompt_argument(request.prompt, &request.files)]);
}
