//! The flags and files that Claude Code is started with.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use crate::Result;
use crate::agents::adapter::{Invocation, StartRequest, vars};
use crate::agents::hooks;
use crate::agents::schemas::{self, Strictness};
use crate::model::{McpServer, Role, RoleKind};

pub fn build(request: &StartRequest) -> Result<Invocation> {
    let Role { kind, agent, effort, .. } = request.role;
    let tools = match kind {
        RoleKind::Writer => "Bash,Read,Edit,Write,Grep,Glob,NotebookEdit,Task,TaskStop",
        RoleKind::Reader | RoleKind::Judge => "Bash,Read,Edit,Write,Grep,Glob",
    };
    let tools = &format!("{tools}{}", if request.role.web { ",WebFetch,WebSearch" } else { "" });
    let allowed = &request.mcp.keys().fold(tools.clone(), |allowed, server| format!("{allowed},mcp__{server}"));
    let server = |server: &McpServer| match server.command.split_first() {
        Some((command, args)) => json!({"command": command, "args": args, "alwaysLoad": true}),
        None => json!({"type": "http", "url": server.url, "alwaysLoad": true}),
    };
    let servers: BTreeMap<_, _> = request.mcp.iter().map(|(name, it)| (name, server(it))).collect();
    let mcp = request.files.join("mcp.json").to_string_lossy().into_owned();
    let system = request.files.join("system.md").to_string_lossy().into_owned();
    let mut args = vec!["--mcp-config", &mcp, "--tools", tools];
    // Nothing is loaded from the checkout: no hooks, servers, skills or instructions.
    args.extend(["--setting-sources", "", "--strict-mcp-config", "--append-system-prompt-file", &system]);
    // The bypass is for a real sandbox only, and is refused to root.
    if request.is_confined {
        args.push("--dangerously-skip-permissions");
    } else {
        args.extend(["--permission-mode", "dontAsk", "--allowedTools", allowed]);
    }
    let schema = schemas::of_role(request.role, Strictness::Lenient);
    let options = [
        ("--model", agent.model.as_deref()),
        ("--effort", effort.as_deref()),
        ("--resume", request.resume),
        ("--json-schema", schema.as_deref()),
    ];
    for (flag, value) in options {
        if let Some(value) = value {
            args.extend([flag, value]);
        }
    }
    let mut vars = vars([
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
        ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
        // A title costs a request that it reports nowhere.
        ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
        // Longer waits are the workflow's, where the user can see them.
        ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ]);
    vars.extend(agent.base_url.clone().map(|url| ("ANTHROPIC_BASE_URL".to_owned(), url)));
    let mut invocation = Invocation {
        args: args.into_iter().map(str::to_owned).collect(),
        vars,
        files: vec![("system.md", request.system.to_owned()), ("mcp.json", json!({"mcpServers": servers}).to_string())],
        ..Invocation::default()
    };
    match &request.reports {
        Some(reports) => make_interactive(&mut invocation, request, reports)?,
        None => {
            invocation.args.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));
            // Only these give a response's usage as soon as it is known.
            invocation.args.push("--include-partial-messages".to_owned());
            invocation.input = request.prompt.to_owned();
            // Otherwise `@path` in a task or a diff would pull that file in.
            invocation.vars.insert("CLAUDE_CODE_DISABLE_ATTACHMENTS".to_owned(), "1".to_owned());
        }
    }
    Ok(invocation)
}

/// Answers beforehand every question that it would ask at its start.
fn make_interactive(invocation: &mut Invocation, request: &StartRequest, reports: &Path) -> Result<()> {
    let mut settings = hooks::settings(reports, &["StopFailure"])?;
    settings["skipDangerousModePermissionPrompt"] = json!(true);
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
    invocation.files.extend([("settings.json", settings.to_string()), (hooks::PROMPT_FILE, request.prompt.to_owned())]);
    let settings = request.files.join("settings.json").to_string_lossy().into_owned();
    invocation.args.extend([
        "--settings".to_owned(),
        settings,
        "--".to_owned(),
        hooks::prompt_argument(request.prompt, &request.files),
    ]);
    Ok(())
}
