//! A scripted model on loopback, for running real agents offline.
//!
//! It speaks as much of the Anthropic Messages, OpenAI Responses and Gemini streaming APIs as they need. Every
//! response reports 100 input and 20 output tokens, none cached unless its turn says so.

use std::collections::{BTreeMap, VecDeque};
use std::io::Cursor;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Server};

const INPUT_TOKENS: u64 = 100;
const OUTPUT_TOKENS: u64 = 20;
/// The start of the year 2100.
const LIMIT_RESETS: u64 = 4_102_444_800;

const GEMINI_METHOD: &str = ":streamGenerateContent";

type Response = tiny_http::Response<Cursor<Vec<u8>>>;

/// The reply to one model request.
#[derive(Clone, Debug)]
pub struct Turn {
    reply: Reply,
    times: usize,
    /// What a request must have in it to get this turn.
    cue: String,
    bill: Bill,
}

/// What a response says of itself.
#[derive(Clone, Debug, Default)]
struct Bill {
    /// In place of the one that was asked for.
    model: Option<String>,
    cache_read: u64,
    cache_write_5m: u64,
    cache_write_1h: u64,
}

#[derive(Clone, Debug)]
enum Reply {
    Say(String),
    Shell(String),
    Read(String),
    Tool(String, Value),
    Answer(Value),
    Status(u16, String),
    Refusal,
    /// With the second at which it resets.
    UsageLimit(u64),
}

impl Turn {
    fn of(reply: Reply) -> Self {
        Self { reply, times: 1, cue: String::new(), bill: Bill::default() }
    }

    /// Plain text, which ends the agent's turn.
    pub fn say(text: impl Into<String>) -> Self {
        Self::of(Reply::Say(text.into()))
    }

    /// A call to the CLI's shell tool. The CLI then asks again, with the output.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::of(Reply::Shell(command.into()))
    }

    /// A call to the CLI's tool for reading a file, which for Codex is its shell.
    pub fn read(path: impl Into<String>) -> Self {
        Self::of(Reply::Read(path.into()))
    }

    /// A structured final answer, in the form that the CLI asked for.
    pub fn answer(answer: Value) -> Self {
        Self::of(Reply::Answer(answer))
    }

    /// An HTTP error. Both CLIs retry most of them, so a final one needs [`Turn::forever`].
    pub fn status(code: u16) -> Self {
        Self::error(code, "scripted failure")
    }

    pub fn error(code: u16, message: &str) -> Self {
        Self::of(Reply::Status(code, message.to_owned()))
    }

    /// The model's safeguards flag the request.
    pub fn refusal() -> Self {
        Self::of(Reply::Refusal)
    }

    /// A call to one of Claude Code's own tools.
    pub fn tool(name: &str, input: Value) -> Self {
        Self::of(Reply::Tool(name.to_owned(), input))
    }

    /// What a subscription that is used up gets.
    pub fn usage_limit() -> Self {
        Self::usage_limit_until(LIMIT_RESETS)
    }

    pub fn usage_limit_until(second: u64) -> Self {
        Self::of(Reply::UsageLimit(second))
    }

    /// Claude Code starts a sub-agent, which takes the next turns.
    pub fn delegate(task: &str) -> Self {
        let input = json!({"description": task, "prompt": task, "subagent_type": "general-purpose", "run_in_background": false});
        Self::of(Reply::Tool("Agent".to_owned(), input))
    }

    /// The response names `model` as its author.
    pub fn by(self, model: &str) -> Self {
        Self { bill: Bill { model: Some(model.to_owned()), ..self.bill }, ..self }
    }

    pub fn caching(self, cache_read: u64, cache_write_5m: u64, cache_write_1h: u64) -> Self {
        Self { bill: Bill { cache_read, cache_write_5m, cache_write_1h, ..self.bill }, ..self }
    }

    /// A call to a tool of an MCP server.
    pub fn mcp(server: &str, tool: &str, arguments: Value) -> Self {
        Self::of(Reply::Tool(format!("mcp__{server}__{tool}"), arguments))
    }

    /// Keeps the turn for a request that has `text`, so that sessions at the same time can share a script.
    pub fn when(self, text: &str) -> Self {
        Self { cue: json!(text).to_string().trim_matches('"').to_owned(), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn forever(self) -> Self {
        self.times(usize::MAX)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Without the query.
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    /// The key or token that it came with.
    pub fn credential(&self) -> Option<&str> {
        let header =
            self.headers.get("authorization").or(self.headers.get("x-api-key")).or(self.headers.get("x-goog-api-key"));
        header.map(|value| value.trim_start_matches("Bearer "))
    }

    pub fn conversation(&self) -> &str {
        self.headers.get("x-claude-code-session-id").or(self.headers.get("thread-id")).expect("both CLIs name it")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("the body is JSON")
    }

    /// Asserts that the body has `text`, without printing all of it.
    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.body.contains(text), "the model was not told {text:?}");
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        if let Some(at) = self.body.find(text) {
            panic!(
                "the model was told {text:?}: {:.400}",
                &self.body[self.body.floor_char_boundary(at.saturating_sub(200))..]
            );
        }
        self
    }
}

/// The server, which stops when dropped.
pub struct Model {
    server: Arc<Server>,
    script: Arc<Mutex<VecDeque<Turn>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// Plays the turns in order, then answers HTTP 400 so that a run past its script fails.
    pub fn serve(turns: impl IntoIterator<Item = Turn>) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").expect("loopback is up"));
        let model = Self { server: Arc::clone(&server), script: Arc::default(), requests: Arc::default() };
        model.play(turns);
        let (script, requests) = (Arc::clone(&model.script), Arc::clone(&model.requests));
        thread::spawn(move || {
            for mut incoming in server.incoming_requests() {
                // Reading and responding fail only when a test stops a CLI in mid-request.
                let Ok(request) = read(&mut incoming) else { continue };
                let response = respond(&request, &mut script.lock().expect("no holder panics"));
                requests.lock().expect("no holder panics").push(request);
                let _ = incoming.respond(response);
            }
        });
        model
    }

    /// Replaces what is left of the script.
    pub fn play(&self, turns: impl IntoIterator<Item = Turn>) {
        *self.script.lock().expect("no holder panics") = turns.into_iter().filter(|turn| turn.times > 0).collect();
    }

    /// `http://127.0.0.1:PORT`. Any path may follow, such as the `/v1` that Codex expects in a base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// Every request so far, those that consumed no turn included.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().expect("no holder panics").clone()
    }

    /// The requests for a model's turn.
    pub fn asked(&self) -> Vec<Request> {
        let is_for_a_turn = |it: &Request| {
            it.method == "POST" && ["/messages", "/responses", GEMINI_METHOD].iter().any(|end| it.path.ends_with(end))
        };
        self.requests().into_iter().filter(is_for_a_turn).collect()
    }

    /// The latest of those, which holds its whole conversation.
    #[track_caller]
    pub fn last(&self) -> Request {
        self.asked().pop().expect("the model was asked")
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn read(incoming: &mut tiny_http::Request) -> std::io::Result<Request> {
    let headers: BTreeMap<_, _> =
        incoming.headers().iter().map(|h| (h.field.to_string().to_lowercase(), h.value.to_string())).collect();
    let mut body = Vec::new();
    // The body of an upgrade is the open connection, which never ends.
    if !headers.contains_key("upgrade") {
        incoming.as_reader().read_to_end(&mut body)?;
    }
    Ok(Request {
        method: incoming.method().to_string(),
        path: incoming.url().split('?').next().unwrap_or_default().to_owned(),
        query: incoming.url().split('?').nth(1).unwrap_or_default().to_owned(),
        headers,
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}

fn respond(request: &Request, script: &mut VecDeque<Turn>) -> Response {
    if request.headers.contains_key("upgrade") {
        return error(426, "this status sends Codex from WebSocket to HTTP");
    }
    let api = match request.path.rsplit('/').next() {
        Some("messages") => messages,
        Some("responses") => responses,
        Some(last) if last.ends_with(GEMINI_METHOD) => generate_content,
        Some("check") => return account(request),
        _ => return error(404, "not a model endpoint"),
    };
    let Ok(body) = serde_json::from_str(&request.body) else {
        return error(400, "the body is not JSON; is it compressed?");
    };
    if asks_for_title(request, &body) {
        return api(Reply::Answer(json!({"title": "Scripted session"})), Bill::default(), &body);
    }
    if asks_for_summary(&body) {
        return api(Reply::Say("<summary>A scripted summary.</summary>".to_owned()), Bill::default(), &body);
    }
    let Some(next) = script.iter().position(|turn| request.body.contains(&turn.cue)) else {
        return error(400, "the script has no turn left");
    };
    let turn = &mut script[next];
    let Turn { reply, bill, .. } = turn.clone();
    turn.times -= 1;
    if turn.times == 0 {
        script.remove(next);
    }
    api(reply, bill, &body)
}

/// On a ChatGPT login, Codex's interface does not start until it is told of an HTTPS origin for the account.
fn account(request: &Request) -> Response {
    let (id, origin) = (request.headers.get("chatgpt-account-id"), format!("https://{}", request.headers["host"]));
    let account = json!({"id": id, "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"});
    http(200, "application/json", json!({"accounts": [account]}).to_string())
}

/// Some agents ask for a session title, in a race with its first turn.
fn asks_for_title(request: &Request, body: &Value) -> bool {
    let codex = request.headers.get("x-codex-turn-metadata").is_some_and(|about| about.contains("thread_title"));
    let claude = body["output_config"]["format"].is_object() && body["tools"][0].is_null();
    let opencode = body["system"].to_string().contains("title generator");
    codex || claude || opencode
}

/// Claude Code compacts a conversation that has grown long.
fn asks_for_summary(body: &Value) -> bool {
    let latest = body["messages"].as_array().and_then(|all| all.iter().rfind(|message| message["role"] == "user"));
    latest.is_some_and(|message| message.to_string().contains("create a detailed summary"))
}

fn offers(body: &Value, tool: &str) -> bool {
    body["tools"].as_array().is_some_and(|tools| tools.iter().any(|offered| offered["name"] == tool))
}

fn messages(reply: Reply, bill: Bill, body: &Value) -> Response {
    let text =
        |text: String| (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn");
    let call = |name: &str, input: Value| {
        let block = json!({"type": "tool_use", "id": id("toolu"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop) = match reply {
        Reply::Say(words) => text(words),
        Reply::Shell(command) if offers(body, "bash") => {
            call("bash", json!({"command": command, "description": "Work"}))
        }
        Reply::Shell(command) => call("Bash", json!({"command": command})),
        Reply::Read(path) => call("Read", json!({"file_path": path})),
        Reply::Tool(tool, arguments) => call(&tool, arguments),
        Reply::Answer(answer) if offers(body, "StructuredOutput") => call("StructuredOutput", answer),
        Reply::Answer(answer) => text(answer.to_string()),
        Reply::Status(code, message) => return error(code, &message),
        Reply::Refusal => (text(String::new()).0, text("No.".to_owned()).1, "refusal"),
        Reply::UsageLimit(reset) => {
            let limit = [("status", "rejected"), ("representative-claim", "five_hour"), ("reset", &reset.to_string())];
            let headers = limit.map(|(name, value)| header(&format!("anthropic-ratelimit-unified-{name}"), value));
            return headers.into_iter().fold(error(429, "scripted limit"), Response::with_header);
        }
    };
    // As in the real API, the true output count comes only at the end.
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "output_tokens": 1, "cache_read_input_tokens": bill.cache_read,
        "cache_creation_input_tokens": bill.cache_write_5m + bill.cache_write_1h,
        "cache_creation": {"ephemeral_5m_input_tokens": bill.cache_write_5m, "ephemeral_1h_input_tokens": bill.cache_write_1h},
    });
    let model = bill.model.map_or(body["model"].clone(), Value::from);
    let message =
        json!({"type": "message", "id": id("msg"), "role": "assistant", "model": model, "content": [], "usage": usage});
    stream(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ])
}

fn responses(reply: Reply, bill: Bill, body: &Value) -> Response {
    let text = |text: String| {
        let content = json!([{"type": "output_text", "text": text}]);
        json!({"type": "message", "id": id("msg"), "role": "assistant", "content": content})
    };
    // As long as Codex will wait for a command before it asks again.
    let exec = |command: String| json!({"cmd": command, "yield_time_ms": 30_000});
    let item = match reply {
        Reply::Say(words) => text(words),
        Reply::Answer(answer) => text(answer.to_string()),
        Reply::Shell(command) if offers(body, "exec_command") => {
            let arguments = exec(command).to_string();
            json!({"type": "function_call", "call_id": id("call"), "name": "exec_command", "arguments": arguments})
        }
        // Most models reach Codex's tools only through JavaScript.
        Reply::Shell(command) => {
            let source = format!("text(await tools.exec_command({}))", exec(command));
            json!({"type": "custom_tool_call", "call_id": id("call"), "name": "exec", "input": source})
        }
        Reply::Status(code, message) => return error(code, &message),
        Reply::Refusal => {
            let response = json!({"id": id("resp"), "error": {"code": "cyber_policy", "message": ""}});
            return stream(&[json!({"type": "response.failed", "response": response})]);
        }
        Reply::Tool(tool, arguments) => {
            let source = format!("text(await tools.{tool}({arguments}))");
            json!({"type": "custom_tool_call", "call_id": id("call"), "name": "exec", "input": source})
        }
        Reply::Read(path) => return responses(Reply::Shell(format!("cat {path}")), bill, body),
        Reply::UsageLimit(reset) => {
            let error = json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset});
            return http(429, "application/json", json!({"error": error}).to_string());
        }
    };
    let id = id("resp");
    // Here the input includes what was cached.
    let written = bill.cache_write_5m + bill.cache_write_1h;
    let input = INPUT_TOKENS + bill.cache_read + written;
    let usage = json!({
        "input_tokens": input, "output_tokens": OUTPUT_TOKENS, "total_tokens": input + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": written},
    });
    let response = stream(&[
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]);
    bill.model.iter().map(|model| header("openai-model", model)).fold(response, Response::with_header)
}

fn generate_content(reply: Reply, bill: Bill, _body: &Value) -> Response {
    let call = |name: &str, args: Value| json!({"functionCall": {"name": name, "args": args}});
    let part = match reply {
        Reply::Say(words) => json!({"text": words}),
        Reply::Answer(answer) => json!({"text": answer.to_string()}),
        Reply::Shell(command) => call("run_shell_command", json!({"command": command})),
        Reply::Read(path) => call("read_file", json!({"file_path": path})),
        Reply::Tool(tool, arguments) => call(&tool, arguments),
        Reply::Status(code, message) => return error(code, &message),
        Reply::Refusal | Reply::UsageLimit(_) => return error(400, "this API is not scripted for that"),
    };
    let input = INPUT_TOKENS + bill.cache_read;
    let event = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": input, "cachedContentTokenCount": bill.cache_read,
            "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": input + OUTPUT_TOKENS,
        },
    });
    http(200, "text/event-stream", format!("data: {event}\n\n"))
}

/// Unique across servers, since a session may resume against a new one.
fn id(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn stream(events: &[Value]) -> Response {
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    http(200, "text/event-stream", events.iter().map(frame).collect())
}

fn error(code: u16, message: &str) -> Response {
    let kind = match code {
        400 => "invalid_request_error",
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    http(code, "application/json", json!({"type": "error", "error": {"type": kind, "message": message}}).to_string())
}

fn http(code: u16, content_type: &str, body: String) -> Response {
    Response::from_data(body).with_status_code(code).with_header(header("content-type", content_type))
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("the header is ASCII")
}
