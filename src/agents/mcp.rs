//! The agents' tools, over MCP. This runs inside the sandbox and only passes calls on; the daemon decides each one.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::model::{AgentTool, ChangeName, PathRequest};

/// What the agents call our server.
pub const SERVER: &str = "supervisor";

/// One line of JSON on a session's socket, answered by one with a `Result<String, String>`.
#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub enum Call {
    AskUser {
        question: String,
        #[serde(default)]
        options: Vec<String>,
    },
    Message {
        change: ChangeName,
        text: String,
    },
    RequestPaths(PathRequest),
    RunChecks {},
}

impl Call {
    pub fn tool(&self) -> AgentTool {
        match self {
            Self::AskUser { .. } => AgentTool::AskUser,
            Self::Message { .. } => AgentTool::Message,
            Self::RequestPaths(_) => AgentTool::RequestPaths,
            Self::RunChecks {} => AgentTool::RunChecks,
        }
    }
}

fn describe(tool: AgentTool) -> Tool {
    let text = json!({"type": "string"});
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let (about, properties, required): (_, _, &[&str]) = match tool {
        AgentTool::AskUser => (
            "Ask the user for a decision that is theirs and that you cannot do without. Work stops until they answer, \
             which may take hours. End your turn afterwards; the answer comes with your next one.",
            json!({"question": text, "options": texts}),
            &["question"],
        ),
        AgentTool::Message => (
            "Tell the agent of another change in this run something that it needs, such as a changed interface. \
             It gets it at its next turn. There is no reply to wait for.",
            json!({"change": text, "text": text}),
            &["change", "text"],
        ),
        AgentTool::RequestPaths => (
            "Ask for leave to change paths outside your scope, when the task cannot be done without. \
             End your turn afterwards; the decision comes with your next one.",
            json!({"paths": texts, "reason": text}),
            &["paths", "reason"],
        ),
        AgentTool::RunChecks => (
            "Run the project's checks on your files as they are now, in a fresh checkout, as will happen when your turn ends.",
            json!({}),
            &[],
        ),
    };
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Tool::new(tool.to_string(), about, schema.as_object().cloned().unwrap_or_default())
}

struct Bridge {
    socket: PathBuf,
    tools: Vec<AgentTool>,
}

impl ServerHandler for Bridge {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().copied().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = json!({"tool": request.name, "arguments": Value::Object(request.arguments.unwrap_or_default())});
        let socket = self.socket.clone();
        let pass_on = move || -> std::io::Result<Result<String, String>> {
            let mut socket = crate::os::socket::connect(&socket)?;
            socket.write_all(format!("{call}\n").as_bytes())?;
            Ok(serde_json::from_str(&BufReader::new(socket).lines().next().transpose()?.unwrap_or_default())?)
        };
        let reply = tokio::task::spawn_blocking(pass_on).await.ok().and_then(Result::ok);
        Ok(CallToolResponse::Complete(match reply.unwrap_or(Err("the supervisor did not answer".to_owned())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }))
    }
}

/// Codex gives a server a process group of its own, and as it ends waits two seconds unless that is empty.
fn leave_process_group() -> std::io::Result<()> {
    // A group's leader can only join another, and that of a child lasts until the child is waited for.
    let mut child = std::process::Command::new("true").process_group(0).spawn()?;
    let joined = crate::os::join_group(&child);
    child.wait().and(joined)
}

/// Serves on stdin and stdout until they close.
pub fn serve(socket: PathBuf, tools: Vec<String>) -> Result<()> {
    let _ = leave_process_group();
    let tools = serde_json::from_value(json!(tools))?;
    crate::os::runtime()?.block_on(async {
        Ok(Bridge { socket, tools }.serve(rmcp::transport::stdio()).await?.waiting().await.map(drop)?)
    })
}
