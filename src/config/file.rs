//! One configuration file, and errors that point into it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::model::{Agent, AgentKind, Check, Globs, RoleName, SandboxKind};
use crate::{Problem, Result, refuse, text};

const LARGEST: usize = 1 << 20;

/// All that a repository may decide. The rest would let a clone grant itself something.
const PROJECT_KEYS: [&str; 6] = ["setup", "install", "checks", "gate", "limits", "roles"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub install: Option<String>,
    pub setup: Option<String>,
    pub checks: Option<Vec<Spanned<Check>>>,
    pub gate: Gate,
    pub limits: Limits,
    pub roles: BTreeMap<Spanned<String>, RoleSettings>,
    pub agents: BTreeMap<String, Spanned<Agent>>,
    pub sandbox: Sandbox,
    pub prices: BTreeMap<String, Price>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub reviewers: Option<Vec<RoleName>>,
    pub protected: Globs,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub attempts: Option<std::num::NonZeroU32>,
    #[serde(with = "humantime_serde")]
    pub session: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub silence: Option<Duration>,
    pub retries: Option<u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleSettings {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub prompt: Option<String>,
}

impl RoleSettings {
    pub fn over(self, lower: Self) -> Self {
        // A model and an effort belong to the agent that they were chosen for.
        let same_agent = self.agent.is_none() || self.agent == lower.agent;
        Self {
            agent: self.agent.or(lower.agent),
            model: self.model.or(lower.model.filter(|_| same_agent)),
            effort: self.effort.or(lower.effort.filter(|_| same_agent)),
            prompt: self.prompt.or(lower.prompt),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: SandboxKind,
    /// More paths to show, read-only.
    pub read: Vec<String>,
    /// More variables to pass.
    pub env: Vec<String>,
    pub network: Network,
}

/// What agents and setup commands can reach.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    #[default]
    Host,
}

/// USD per million tokens.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// A TOML file's text, and what to call it in messages.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > LARGEST {
            refuse!("{name} is larger than 1 MiB", "Move long commands into scripts that it calls.");
        }
        match str::from_utf8(bytes) {
            Ok(content) => Ok(Self { text: text::as_typed(content), name }),
            Err(_) => refuse!("{name} is not UTF-8 text", "Save it as UTF-8."),
        }
    }

    pub fn read(path: &std::path::Path) -> Result<Option<Self>> {
        use std::io::{ErrorKind, Read};
        let mut bytes = Vec::new();
        match std::fs::File::open(path).and_then(|file| file.take(LARGEST as u64 + 1).read_to_end(&mut bytes)) {
            Ok(_) => Self::new(path.display().to_string(), &bytes).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Problem::unforeseen(format_args!("cannot read {}: {error}", path.display()))),
        }
    }

    fn problem(&self, span: Range<usize>, cause: &str, next: &str) -> Problem {
        let line = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        Problem::new(format!("{}:{line}: {cause}", self.name), next)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // serde words it "unknown field `x`, expected one of `a`, `b`".
            let mut quoted = error.message().split('`').skip(1).step_by(2);
            let unknown = quoted.next().filter(|_| error.message().starts_with("unknown field"));
            match unknown.and_then(|key| Some((key, text::nearest(key, quoted, 0.0)?))) {
                Some((key, nearest)) => self.problem(
                    span,
                    &format!("unknown key `{key}`"),
                    &format!("The nearest valid key is `{nearest}`."),
                ),
                None => self.problem(span, error.message().trim(), "Correct that line and run the command again."),
            }
        })
    }

    pub fn parse_project(&self) -> Result<File> {
        let keys: BTreeMap<Spanned<String>, serde::de::IgnoredAny> = self.parse()?;
        let Some(key) = keys.keys().find(|key| !PROJECT_KEYS.contains(&key.get_ref().as_str())) else {
            return self.parse_user();
        };
        let nearest = text::nearest(key.get_ref(), PROJECT_KEYS, 0.0).unwrap_or_default();
        Err(match toml::from_str::<File>(&format!("[{:?}]", key.get_ref())) {
            Err(error) if error.message().starts_with("unknown field") => self.problem(
                key.span(),
                &format!("unknown key `{key}`"),
                &format!("The nearest valid key is `{nearest}`."),
            ),
            _ => self.problem(
                key.span(),
                &format!("a repository may not set `{key}`"),
                "Move it to your own ~/.config/supervisor/config.toml.",
            ),
        })
    }

    pub fn parse_user(&self) -> Result<File> {
        let file: File = self.parse()?;
        let checks = file.checks.as_deref().unwrap_or_default();
        for (index, spanned) in checks.iter().enumerate() {
            let check = spanned.get_ref();
            let fault =
                |cause, next| Err(self.problem(spanned.span(), &format!("check `{}` {cause}", check.name), next));
            if check.name.trim().is_empty() || check.run.trim().is_empty() {
                return fault("has an empty `name` or `run`", "Give it a name and a command.");
            }
            if checks[..index].iter().any(|earlier| earlier.get_ref().name == check.name) {
                return fault("is defined twice", "Give each check a name of its own.");
            }
        }
        for (name, spanned) in &file.agents {
            let agent = spanned.get_ref();
            if (agent.kind == AgentKind::Command) == agent.command.is_empty() {
                return Err(self.problem(
                    spanned.span(),
                    &format!("agent `{name}` needs `command` if its kind is \"command\", and only then"),
                    "Write `command = [\"program\", \"argument\"]`, or `program = \"...\"` for claude and codex.",
                ));
            }
        }
        Ok(file)
    }

    /// Refuses settings for a role that nothing uses, since that is usually a misspelling.
    pub fn check_roles(&self, file: &File, known: &[&str]) -> Result<()> {
        let is_stray = |(name, settings): &(&Spanned<String>, &RoleSettings)| {
            !known.contains(&name.get_ref().as_str()) && settings.prompt.is_none()
        };
        let Some((name, _)) = file.roles.iter().find(is_stray) else { return Ok(()) };
        let nearest = text::nearest(name.get_ref(), known.iter().copied(), 0.0).unwrap_or_default();
        let next = format!("The nearest valid key is `{nearest}`. To add a reviewer, give it a `prompt`.");
        Err(self.problem(name.span(), &format!("unknown role `{name}`"), &next))
    }
}
