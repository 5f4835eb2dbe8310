//! Claude Code.

use std::io::{BufReader, Read};

use serde_json::{Value, json};

use super::*;
use crate::model::How;

/// What it adds to the conversation, in the user's name, on Esc or Ctrl-C.
const INTERRUPTION: &str = "[Request interrupted by user";

pub struct Claude;

impl Adapter for Claude {
    fn login(&self, agent: &Agent, env: &Env) -> Result<Login> {
        claude_login::login(agent, env)
    }

    fn preferences(&self, env: &Env) -> Preferences {
        let settings = claude_login::settings(env);
        let model =
            env.get("ANTHROPIC_MODEL").or(settings["env"]["ANTHROPIC_MODEL"].as_str()).or(settings["model"].as_str());
        let effort = model.and_then(|model| settings["modelSettings"][model]["effortLevel"].as_str());
        Preferences {
            model: model.map(str::to_owned),
            effort: effort.or(settings["effortLevel"].as_str()).map(str::to_owned),
            base_url: env
                .get("ANTHROPIC_BASE_URL")
                .or(settings["env"]["ANTHROPIC_BASE_URL"].as_str())
                .map(str::to_owned),
            api_key_env: None,
            instructions: Some(env.dir("CLAUDE_CONFIG_DIR", ".claude").join("CLAUDE.md")),
        }
    }

    fn invocation(&self, turn: &Turn) -> Result<Invocation> {
        let Role { kind, agent, effort, .. } = turn.role;
        let tools = match kind {
            RoleKind::Writer => "Bash,Read,Edit,Write,Grep,Glob,NotebookEdit,Task,TaskStop",
            RoleKind::Reader | RoleKind::Judge => "Bash,Read,Edit,Write,Grep,Glob",
        };
        let tools = &format!("{tools}{}", if turn.role.web { ",WebFetch,WebSearch" } else { "" });
        let allowed = &turn.mcp.keys().fold(tools.clone(), |allowed, server| format!("{allowed},mcp__{server}"));
        let server = |server: &McpServer| match server.command.split_first() {
            Some((command, args)) => json!({"command": command, "args": args, "alwaysLoad": true}),
            None => json!({"type": "http", "url": server.url, "alwaysLoad": true}),
        };
        let servers: BTreeMap<_, _> = turn.mcp.iter().map(|(name, it)| (name, server(it))).collect();
        let mcp = turn.files.join("mcp.json").to_string_lossy().into_owned();
        let system = turn.files.join("system.md").to_string_lossy().into_owned();
        let mut args = vec!["--mcp-config", &mcp, "--tools", tools];
        // Nothing is loaded from the checkout: no hooks, servers, skills or instructions.
        args.extend(["--setting-sources", "", "--strict-mcp-config", "--append-system-prompt-file", &system]);
        // The bypass is for a real sandbox only, and is refused to root.
        if turn.is_confined {
            args.push("--dangerously-skip-permissions");
        } else {
            args.extend(["--permission-mode", "dontAsk", "--allowedTools", allowed]);
        }
        let schema = answers::schema(turn.role, false);
        let options = [("--model", agent.model.as_deref()), ("--effort", effort.as_deref())];
        for (flag, value) in
            options.into_iter().chain([("--resume", turn.resume), ("--json-schema", schema.as_deref())])
        {
            args.extend(value.map(|value| [flag, value]).into_iter().flatten());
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
            files: vec![
                ("system.md", turn.system.to_owned()),
                ("mcp.json", json!({"mcpServers": servers}).to_string()),
            ],
            ..Invocation::default()
        };
        match &turn.reports {
            Some(reports) => make_interactive(&mut invocation, turn, reports)?,
            None => {
                invocation.args.extend(["-p", "--output-format", "stream-json", "--verbose"].map(str::to_owned));
                // Only these give a response's usage as soon as it is known.
                invocation.args.push("--include-partial-messages".to_owned());
                invocation.input = turn.prompt.to_owned();
                // Otherwise `@path` in a task or a diff would pull that file in.
                invocation.vars.insert("CLAUDE_CODE_DISABLE_ATTACHMENTS".to_owned(), "1".to_owned());
            }
        }
        Ok(invocation)
    }

    fn is_idle(&self, home: &SafeDir) -> bool {
        let dir = Path::new(".claude/sessions");
        let notes = home.list(dir).unwrap_or_default().into_iter().filter(|(name, _)| name.ends_with(b".json"));
        let latest = notes
            .max_by_key(|(_, status)| status.modified)
            .and_then(|(name, _)| home.file(&dir.join(str::from_utf8(&name).ok()?)).ok());
        latest
            .and_then(|file| serde_json::from_reader::<_, Value>(BufReader::new(file.take(64 << 10))).ok())
            .is_some_and(|note| note["status"] == "idle")
    }

    fn read_transcript(&self, lines: &str, turn: &str) -> Option<Report> {
        let is_mark = |entry: &Value| string(&entry["message"]["content"][0]["text"]).starts_with(INTERRUPTION);
        json_lines(lines).any(|entry| entry["promptId"] == turn && is_mark(&entry)).then_some(Report::Paused)
    }

    fn read(&self, lines: &str, role: RoleKind) -> Vec<Report> {
        read_json_lines(lines, |event| read_event(event, role))
    }
}

/// Answers beforehand every question that it would ask at its start.
fn make_interactive(invocation: &mut Invocation, turn: &Turn, reports: &Path) -> Result<()> {
    let mut settings = hooks::settings(reports, &["StopFailure"])?;
    settings["skipDangerousModePermissionPrompt"] = json!(true);
    let key = turn
        .login
        .vars
        .get("ANTHROPIC_API_KEY")
        .map(|key| &key[key.floor_char_boundary(key.len().saturating_sub(20))..]);
    let state = json!({
        "hasCompletedOnboarding": true,
        // It draws with the terminal's own palette, so it suits a light one too.
        "theme": "dark-ansi",
        "projects": {turn.work.to_string_lossy(): {"hasTrustDialogAccepted": true}},
        "customApiKeyResponses": {"approved": Vec::from_iter(key)},
    });
    invocation.home_files.push((".claude.json", state.to_string()));
    invocation.files.extend([("settings.json", settings.to_string()), (hooks::PROMPT_FILE, turn.prompt.to_owned())]);
    let settings = turn.files.join("settings.json").to_string_lossy().into_owned();
    invocation.args.extend([
        "--settings".to_owned(),
        settings,
        "--".to_owned(),
        hooks::prompt_argument(turn.prompt, &turn.files),
    ]);
    Ok(())
}

fn read_event(event: &Value, role: RoleKind) -> Vec<Report> {
    let blocks = || event["message"]["content"].as_array().into_iter().flatten();
    match (event["type"].as_str().unwrap_or_default(), event["subtype"].as_str().unwrap_or_default()) {
        ("system", "init") => vec![Report::Opened(string(&event["session_id"]))],
        ("system", "api_retry") if event["error_status"] == 401 => {
            vec![Report::Doomed(Ending::new(How::NotLoggedIn, "the API answered 401"))]
        }
        ("system", "api_retry") => vec![Report::Warned(format!("trying again after {}", string(&event["error"])))],
        ("system", "compact_boundary") => vec![Report::Warned("the conversation was compacted".to_owned())],
        ("rate_limit_event", _) if is_over_the_limit(&event["rate_limit_info"]) => {
            let reset =
                event["rate_limit_info"]["resetsAt"].as_i64().and_then(|it| jiff::Timestamp::from_second(it).ok());
            let detail = reset.map(|at| format!("it resets at {at}")).unwrap_or_default();
            vec![Report::Doomed(Ending { resets_at: reset, ..Ending::new(How::UsageLimit, detail) })]
        }
        ("assistant" | "user", _) => blocks().filter_map(read_block).collect(),
        ("result", _) => {
            let answer = match (role, &event["structured_output"]) {
                (RoleKind::Writer | RoleKind::Reader, Value::Null) => string(&event["result"]),
                (_, Value::Null) => String::new(),
                (_, structured) => structured.to_string(),
            };
            vec![Report::Answered(answer), Report::Ended(read_result(event))]
        }
        _ => Vec::new(),
    }
}

fn is_over_the_limit(info: &Value) -> bool {
    info["status"] == "rejected" && info["isUsingOverage"] != true
}

fn read_block(block: &Value) -> Option<Report> {
    match block["type"].as_str()? {
        "text" => Some(Report::Said(string(&block["text"]))),
        "tool_use" => {
            let subject =
                ["command", "file_path", "pattern", "description"].iter().find_map(|key| block["input"][key].as_str());
            Some(Report::Did(match block["name"].as_str()? {
                "Bash" => format!("$ {}", subject?),
                "StructuredOutput" => return None,
                tool => format!("{tool} {}", subject.unwrap_or_default()),
            }))
        }
        "tool_result" => {
            let result = block["content"].as_str().or(block["content"][0]["text"].as_str())?;
            (result != "Structured output provided successfully").then(|| Report::Saw(result.to_owned()))
        }
        _ => None,
    }
}

/// A failed request has the subtype "success", so the other fields decide.
fn read_result(result: &Value) -> Ending {
    if result["is_error"] == false && result["subtype"] == "success" {
        return Ending::new(How::Finished, "");
    }
    let said = [&result["result"], &result["errors"][0], &result["subtype"]].into_iter().find_map(Value::as_str);
    let said = said.unwrap_or_default();
    let how = match result["api_error_status"].as_u64() {
        Some(401 | 403) => How::NotLoggedIn,
        _ if said.contains("Not logged in") => How::NotLoggedIn,
        _ if said.contains("Credit balance is too low") => How::UsageLimit,
        Some(429) => How::RateLimited,
        Some(408 | 500..) => How::Overloaded,
        None if result["terminal_reason"] == "api_error" => How::Overloaded,
        _ if result["subtype"] == "error_max_structured_output_retries" => How::Malformed,
        _ => How::Crashed,
    };
    Ending::new(how, said)
}
