//! What a project has an agent's program do of its own accord. It takes the user's consent.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Sources;
use crate::model::Hash;
use crate::os::{PROXY_VARS, Vars, is_listed};
use crate::{Problem, Result, text};

pub const TRUST: &str = "If you agree, run `supervisor trust`.";

/// They would lead the login elsewhere, or undo the sandbox's own arrangements.
const RESERVED_VARIABLES: &[&str] = &[
    "HOME",
    "PATH",
    "ANTHROPIC_*",
    "AWS_*",
    "CLAUDE_CODE_*",
    "CLAUDE_CONFIG_DIR",
    "CLOUD_ML_REGION",
    "CODEX_*",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "OPENAI_*",
    "SUPERVISOR_*",
    "VERTEX_*",
];

/// Hooks and servers are in the program's own form.
#[derive(Default)]
pub struct Automation {
    /// The program's name, for people.
    program: &'static str,
    /// By event.
    pub hooks: Map<String, Value>,
    /// The directory in which the project keeps scripts for them.
    pub scripts_dir: &'static str,
    /// As the target has them, by their paths in it.
    pub scripts: BTreeMap<String, Vec<u8>>,
    pub vars: Vars,
    pub servers: Map<String, Value>,
}

impl Automation {
    /// From the tables of that name in its settings.
    pub fn new(program: &'static str, hooks: &Value, env: &Value, servers: &Value) -> Self {
        let table = |value: &Value| value.as_object().cloned().unwrap_or_default();
        let as_text = |value: Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let mut automation = Self { program, hooks: table(hooks), servers: table(servers), ..Self::default() };
        automation.hooks.retain(|_, groups| groups.is_array());
        automation.servers.retain(|_, server| server.is_object());
        automation.vars.extend(table(env).into_iter().map(|(name, value)| (name, as_text(value))));
        automation
    }

    /// Makes consent to the hooks depend on the files in `dir` too.
    pub fn with_scripts_in(mut self, dir: &'static str, sources: &Sources) -> Result<Self> {
        self.scripts_dir = dir;
        if !self.hooks.is_empty() {
            for (name, real) in sources.repo.files_under(sources.tip, dir, 1000)? {
                let content = sources.repo.file_at(sources.tip, &real)?.unwrap_or_default();
                self.scripts.insert(name, content);
            }
        }
        Ok(self)
    }

    pub(super) fn requests(&self) -> Vec<String> {
        let servers = self.servers.iter().map(|(name, server)| self.server_request(name, server));
        self.hooks_request().into_iter().chain(self.vars_request()).chain(servers).collect()
    }

    /// Without what the user has not agreed to, or cannot.
    pub(super) fn agreed(mut self, trusted: &[String], left_out: &mut Vec<Problem>) -> Self {
        let mut is_refused = |request: String| {
            let is_refused = !trusted.contains(&request);
            left_out.extend(is_refused.then(|| Problem::new(format!("{request}: you have not agreed to it"), TRUST)));
            is_refused
        };
        if self.hooks_request().is_some_and(&mut is_refused) {
            self.hooks.clear();
            self.scripts.clear();
        }
        if self.vars_request().is_some_and(&mut is_refused) {
            self.vars.clear();
        }
        let mut servers = std::mem::take(&mut self.servers);
        servers.retain(|name, server| !is_refused(self.server_request(name, server)));
        let (reserved, vars): (Vars, Vars) = self.vars.into_iter().partition(|(name, value)| !may_set(name, value));
        if !reserved.is_empty() {
            let cause =
                format!("the project's {}: it may not steer a login or the sandbox", text::listed(reserved.keys()));
            left_out.push(Problem::new(cause, "Set up endpoints and models under [agents] in your config.toml."));
        }
        Self { servers, vars, ..self }
    }

    /// Those of the servers that are not programs.
    pub fn urls(&self) -> impl Iterator<Item = String> {
        self.servers.values().filter_map(|server| server["url"].as_str().map(str::to_owned))
    }

    fn hooks_request(&self) -> Option<String> {
        let groups = self.hooks.values().filter_map(Value::as_array).flatten();
        let hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
        let commands = text::listed(hooks.map(summary));
        let scripts: Vec<_> = self.scripts.iter().map(|(name, content)| (name, Hash::of(content))).collect();
        let version = version(json!([self.hooks, scripts]).to_string());
        (!self.hooks.is_empty()).then(|| format!("its hooks for {} as a builder ({commands}; {version})", self.program))
    }

    fn vars_request(&self) -> Option<String> {
        let names = text::listed(self.vars.keys());
        let version = version(json!(self.vars).to_string());
        (!self.vars.is_empty()).then(|| format!("its variables for {} as a builder ({names}; {version})", self.program))
    }

    fn server_request(&self, name: &str, server: &Value) -> String {
        let version = version(server.to_string());
        format!("its MCP server {name} for {} as a builder ({}; {version})", self.program, summary(server))
    }
}

fn may_set(name: &str, value: &str) -> bool {
    let is_valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
    is_valid && !is_listed(name, RESERVED_VARIABLES) && !is_listed(name, PROXY_VARS)
}

/// What a hook or a server runs, and what it reaches.
fn summary(definition: &Value) -> String {
    let arguments = definition["args"].as_array().into_iter().flatten();
    let words = ["url", "command", "prompt"].iter().map(|key| &definition[key]).chain(arguments);
    let words: Vec<_> = words.filter_map(Value::as_str).collect();
    let is_telling = |key: &str| ["env", "header", "token"].iter().any(|word| key.to_lowercase().contains(word));
    let more = definition.as_object().into_iter().flatten().filter(|(key, _)| is_telling(key));
    let more: String = more.map(|(key, value)| format!(" with {key} {value}")).collect();
    text::inline(&format!("`{}`{more}", words.join(" ")))
}

/// Requests are known by their words, and these change with every byte.
pub fn version(content: String) -> String {
    format!("version {:.32}", Hash::of(content))
}
