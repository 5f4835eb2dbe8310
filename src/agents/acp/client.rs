//! Our side of one turn: agree on the protocol, open the conversation, choose its settings, and prompt.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::updates::Updates;
use crate::agents::acp::failure;
use crate::agents::acp::reply;
use crate::agents::adapter::{AgentOutput, Decoder};
use crate::agents::event::{AgentEvent, Response, Stage};
use crate::agents::json::{self, optional_string, string};
use crate::model::{Ending, How};

const PROTOCOL_VERSION: u64 = 1;
const METHOD_NOT_FOUND: i64 = -32601;
const LONGEST_SESSION_ID: usize = 200;

pub struct Task {
    /// Ours for the turn.
    pub id: String,
    pub cwd: PathBuf,
    pub servers: Vec<Value>,
    pub resume: Option<String>,
    pub prompt: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub owes_json: bool,
    pub error_prefix: Option<&'static str>,
}

/// What our one open request is for.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Initialize,
    Open,
    ChooseModel,
    ChooseEffort,
    Prompt,
    Done,
}

pub struct Client {
    task: Task,
    step: Step,
    can_resume: bool,
    session: String,
    /// Its settings, as it last listed them.
    options: Value,
    model: Option<String>,
    updates: Updates,
}

impl Decoder for Client {
    fn decode(&mut self, output: AgentOutput) -> Vec<AgentEvent> {
        match output {
            AgentOutput::Stdout(lines) => json::decode_or_warn(lines, |message| self.read(message)),
            AgentOutput::Hooks(_) | AgentOutput::Log { .. } | AgentOutput::Transcript { .. } => Vec::new(),
        }
    }
}

impl Client {
    pub fn new(task: Task) -> Self {
        Self {
            session: task.resume.clone().unwrap_or_default(),
            task,
            step: Step::Initialize,
            can_resume: false,
            options: Value::Null,
            model: None,
            updates: Updates::default(),
        }
    }

    /// We offer neither files nor terminals: the agent has its own, in the sandbox.
    pub fn first_request() -> String {
        let client = json!({"name": "supervisor", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client});
        request(Step::Initialize, "initialize", params)
    }

    fn read(&mut self, message: &Value) -> Vec<AgentEvent> {
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/request_permission"), Some(id)) => {
                let mut events = self.updates.read_permitted(&params["toolCall"]);
                events.push(AgentEvent::Send(line(json!({"id": id, "result": {"outcome": permission(params)}}))));
                events
            }
            (Some(_), Some(id)) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                vec![AgentEvent::Send(line(json!({"id": id, "error": error})))]
            }
            // Earlier ones replay the conversation.
            (Some("session/update"), None) if self.step == Step::Prompt => self.updates.read(&params["update"]),
            (None, Some(id)) if *id == self.step as u8 => match message.get("error").filter(|error| !error.is_null()) {
                Some(error) => self.fail(error),
                None => self.go_on(&message["result"]),
            },
            _ => Vec::new(),
        }
    }

    fn go_on(&mut self, result: &Value) -> Vec<AgentEvent> {
        if result["configOptions"].is_array() {
            self.options = result["configOptions"].clone();
        }
        match self.step {
            Step::Initialize => self.open(result),
            Step::Open => self.opened(result),
            Step::ChooseModel => self.choose_effort(),
            Step::ChooseEffort => self.prompt(),
            Step::Prompt => self.finish(result),
            Step::Done => Vec::new(),
        }
    }

    fn fail(&mut self, error: &Value) -> Vec<AgentEvent> {
        let ending = failure::read_error(error);
        match self.step {
            Step::Open if self.task.resume.is_some() && ending.how != How::NotLoggedIn => {
                self.end(Ending { how: How::ConversationLost, ..ending })
            }
            Step::ChooseModel => self.end(Ending { how: How::UnknownModel, ..ending }),
            Step::ChooseEffort => self.prompt(),
            _ => self.end(ending),
        }
    }

    fn open(&mut self, agent: &Value) -> Vec<AgentEvent> {
        if agent["protocolVersion"] != PROTOCOL_VERSION {
            let detail = format!("it speaks version {} of ACP, and not {PROTOCOL_VERSION}", agent["protocolVersion"]);
            return self.end(Ending::new(How::Crashed, detail));
        }
        self.can_resume = agent["agentCapabilities"]["loadSession"] == true;
        let mut params = json!({"cwd": self.task.cwd.to_string_lossy(), "mcpServers": self.task.servers});
        match &self.task.resume {
            None => self.ask(Step::Open, "session/new", params),
            Some(_) if !self.can_resume => self.end(Ending::new(How::ConversationLost, "")),
            Some(session) => {
                params["sessionId"] = json!(session);
                self.ask(Step::Open, "session/load", params)
            }
        }
    }

    fn opened(&mut self, result: &Value) -> Vec<AgentEvent> {
        if self.task.resume.is_none() {
            self.session = string(&result["sessionId"]);
        }
        if !(1..=LONGEST_SESSION_ID).contains(&self.session.len()) {
            return self.end(Ending::new(How::Crashed, "it gave its conversation no usable id"));
        }
        self.model = optional_string(&result["models"]["currentModelId"]);
        // Without an id on record, each turn gets a new conversation and the whole task.
        let mut events = Vec::from_iter(self.can_resume.then(|| AgentEvent::ConversationOpened(self.session.clone())));
        events.extend(match self.choice("model", self.task.model.as_deref()) {
            Some(params) => self.ask(Step::ChooseModel, "session/set_config_option", params),
            None => self.choose_effort(),
        });
        events
    }

    fn choose_effort(&mut self) -> Vec<AgentEvent> {
        match self.choice("thought_level", self.task.effort.as_deref()) {
            Some(params) => self.ask(Step::ChooseEffort, "session/set_config_option", params),
            None => self.prompt(),
        }
    }

    fn option(&self, category: &str) -> Option<&Value> {
        self.options.as_array()?.iter().find(|option| option["category"] == category)
    }

    /// The request for `wanted`, if the agent has such a setting and it is set otherwise.
    fn choice(&self, category: &str, wanted: Option<&str>) -> Option<Value> {
        let (option, wanted) = self.option(category).zip(wanted)?;
        let params = json!({"sessionId": self.session, "configId": option["id"], "value": wanted});
        (option["currentValue"] != wanted).then_some(params)
    }

    fn prompt(&mut self) -> Vec<AgentEvent> {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": self.task.prompt}]});
        let cancel = line(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
        let mut events = self.ask(Step::Prompt, "session/prompt", params);
        events.push(AgentEvent::SendOnStop(cancel));
        events
    }

    fn finish(&mut self, result: &Value) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        let tokens = reply::tokens(&result["usage"]);
        if tokens.total() > 0 {
            let chosen = self.option("model").and_then(|option| optional_string(&option["currentValue"]));
            let model = chosen.or(self.model.clone());
            let id = self.task.id.clone();
            let response = Response { id, model, tokens, stage: Stage::EndsTurn, by_sub_agent: false };
            events.push(AgentEvent::Response(response));
        }
        let message = self.updates.last_message();
        let object = reply::final_object(message).filter(|_| self.task.owes_json);
        events.push(AgentEvent::Answer(object.unwrap_or(message).to_owned()));
        let error = self.task.error_prefix.and_then(|prefix| self.updates.last_chunk().strip_prefix(prefix));
        let ending = error.map_or_else(|| reply::ending(result), |said| Ending::new(failure::class_of(said), said));
        events.extend(self.end(ending));
        events
    }

    fn ask(&mut self, step: Step, method: &str, params: Value) -> Vec<AgentEvent> {
        self.step = step;
        vec![AgentEvent::Send(request(step, method, params))]
    }

    fn end(&mut self, ending: Ending) -> Vec<AgentEvent> {
        self.step = Step::Done;
        self.updates.flush().into_iter().chain([AgentEvent::HangUp(ending)]).collect()
    }
}

/// The sandbox is the limit, so all is allowed. Only once, since "always" is saved in settings that we hide.
fn permission(request: &Value) -> Value {
    let options = || request["options"].as_array().into_iter().flatten();
    let allowing = ["allow_once", "allow_always"].into_iter().find_map(|kind| options().find(|it| it["kind"] == kind));
    match allowing {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    }
}

fn request(step: Step, method: &str, params: Value) -> String {
    line(json!({"id": step as u8, "method": method, "params": params}))
}

fn line(mut message: Value) -> String {
    message["jsonrpc"] = json!("2.0");
    format!("{message}\n")
}
