//! One configuration file, and errors that point into it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::executors::Executor;
use super::forges::ForgeSettings;
use super::prices::Price;
use super::roles::{Profile, RoleSettings, Routes};
use super::sandbox::Sandbox;
use super::source::Source;
use crate::model::{Agent, AgentKind, Check, Globs, McpServer, Ready, Requirement, Service, Signer, Usd};
use crate::{Problem, Result, refuse, text};

const WRITE_A_TIME: &str = "Write a length of time with its unit, like \"90s\", \"10m\" or \"2h\".";

/// All that a repository may decide. The rest would let a clone grant itself something.
const PROJECT_KEYS: [&str; 7] = ["setup", "install", "publish", "checks", "gate", "limits", "roles"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// A shell command that fetches the dependencies, with the network. It runs before `setup`, and its result is kept
    /// for as long as the files that it read stay the same. Readers and reviewers get that result too.
    pub install: Option<String>,
    /// A shell command that prepares each checkout of a builder or a check, with the network. It runs every time.
    pub setup: Option<String>,
    /// Whether changes go through pull requests. Hints and the dashboard's `l` key then publish instead of landing.
    pub publish: Option<bool>,
    /// Each `[[checks]]` table is a command that must pass before a change lands. A project's list replaces yours
    /// whole. Without a project's file or a list of yours, checks are detected. Otherwise nothing is accepted until you
    /// name some, or write `checks = []` to rely on review alone.
    #[schemars(with = "Option<Vec<Check>>")]
    pub checks: Option<Vec<Spanned<Check>>>,
    /// What the gate demands beyond the checks, and what `gate-check --range` lets pass.
    pub gate: Gate,
    /// How long a run may try, and how much may go on at once.
    pub limits: Limits,
    /// Each `[roles.NAME]` table changes a shipped role or adds one. Each of these layers overrides those before it:
    /// the shipped role; `roles/NAME.toml` and `prompts/NAME.md` beside your `config.toml`; the table in your file; the
    /// table in the project's; and the profile that `--profile` names.
    #[schemars(with = "BTreeMap<String, RoleSettings>")]
    pub roles: BTreeMap<Spanned<String>, RoleSettings>,
    /// Each `[agents.NAME]` table defines an agent that roles can name. One with the name of a built-in agent replaces
    /// it.
    #[schemars(with = "BTreeMap<String, Agent>")]
    pub agents: BTreeMap<String, Spanned<Agent>>,
    /// What agents, setup and checks can see, reach and use.
    pub sandbox: Sandbox,
    /// Each `[prices.NAME]` table gives the prices of the model that reports exactly that name, and replaces its
    /// shipped ones whole. A response is priced when it is recorded, so a new price changes no earlier cost. Claude
    /// Code's fast mode is the model `NAME (fast)`, which has no shipped price.
    pub prices: BTreeMap<String, Price>,
    /// The route of a run that names none.
    pub route: Option<String>,
    /// More routes, each a list of roles, as in `routes.careful = ["scout", "builder", "reviewer"]`. Readers come
    /// first, then writers, then any judges beyond `gate.reviewers`.
    pub routes: Routes,
    /// Each `[profiles.NAME]` table holds settings that `--profile NAME` applies to one run. One with the name of a
    /// shipped profile replaces it.
    pub profiles: BTreeMap<String, Profile>,
    /// Each `[mcp.NAME]` table defines an MCP server, which a role gets by naming it in its `mcp`.
    #[schemars(with = "BTreeMap<String, McpServer>")]
    pub mcp: BTreeMap<String, Spanned<McpServer>>,
    /// Each `[forges."NAME"]` table describes the forge at the host of that name.
    pub forges: BTreeMap<String, ForgeSettings>,
    /// Each `[executors.NAME]` table gives a way to run checks on other machines.
    #[schemars(with = "BTreeMap<String, Executor>")]
    pub executors: BTreeMap<String, Spanned<Executor>>,
    /// A shell command, or a program and its arguments, that runs when a run ends or needs you, unless it was
    /// interrupted. It runs in your checkout, outside the sandbox, with your display and session bus and no agent's
    /// login. Its errors go to `daemon.log`.
    pub notify: Option<CommandLine>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a shell command, or a list of a program and its arguments")]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// The public keys whose attestations count, as `supervisor key` prints them. A range is judged by this and the
    /// `allow_` keys as they are at its start, so it can grant itself nothing.
    #[schemars(with = "Option<Vec<String>>")]
    pub signers: Option<Vec<Signer>>,
    /// Whether a range may hold commits with no attestation, or with one by an unknown key. If it is not set,
    /// hand-written commits pass the pre-push hook and fail a range.
    pub allow_unattested: Option<bool>,
    /// Whether a range may hold commits that landed with `--override`.
    pub allow_overridden: Option<bool>,
    /// Whether a range may hold commits whose evidence was made without the supervisor's sandbox.
    pub allow_unconfined: Option<bool>,
    /// Whether a range may hold commits that were judged under less than their parent's policy.
    pub allow_other_policy: Option<bool>,
    /// Whether a range may hold a reviewed diff that was squashed or rebased onto a base on which it was not checked.
    pub allow_moved_base: Option<bool>,
    /// The roles that must pass the diff. `[]` relies on checks alone. A project's list replaces yours whole.
    #[schemars(with = "Option<Vec<String>>")]
    pub reviewers: Option<Vec<Spanned<String>>>,
    /// More paths whose change needs your approval. The lists of both files add up.
    pub protected: Globs,
    /// More paths that are tests, and with `!` paths that are not. The lists of both files add up.
    pub tests: Globs,
    /// What becomes of the trial that runs new tests without the rest of the change, where they should fail.
    pub fail_before: Option<Requirement>,
    /// What becomes of the small faults that are tried in the changed lines, which the change's tests should notice.
    pub mutants: Option<Requirement>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many attempts a builder has before its run fails. A message or a comment of yours renews them.
    pub attempts: Option<std::num::NonZeroU32>,
    /// How long one session, or one setup command, may take.
    #[serde(deserialize_with = "time_limit")]
    pub session: Option<Duration>,
    /// How long a session may print nothing.
    #[serde(deserialize_with = "time_limit")]
    pub silence: Option<Duration>,
    /// How many retries in a row follow a rate limit or an overload, before the run is parked. With 0 it fails at once.
    pub retries: Option<u32>,
    /// How many changes of one run may be at work at once.
    pub jobs: Option<std::num::NonZeroUsize>,
    /// How many checks may run at once on this machine. By default it is the number of processors, and at least 2. A
    /// check that times out beside others is run again alone. Only your own file may set 0, which leaves them all to
    /// executors, whatever the project says.
    #[schemars(with = "Option<usize>")]
    pub checks: Option<Spanned<usize>>,
    /// The most that a run may spend, in US dollars, on sessions that no subscription covers. A project's amount above
    /// yours needs `supervisor trust`. `--budget` replaces it, and counts a subscription's sessions too, at their API
    /// equivalent.
    pub budget: Option<Usd>,
}

/// Whether a file can have this dotted key, with whatever value.
fn is_key(path: &str) -> bool {
    let error = toml::from_str::<File>(&format!("{path} = 0")).err();
    error.is_none_or(|error| error.message().starts_with("invalid "))
}

/// A limit of zero, which some tools take for none, would end every session at once.
fn time_limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match humantime_serde::deserialize(deserializer)? {
        Some(Duration::ZERO) => Err(serde::de::Error::custom("a duration must be more than zero")),
        time => Ok(time),
    }
}

impl Source {
    fn line_of(&self, span: &Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1
    }

    fn problem(&self, span: Range<usize>, cause: &str, next: &str) -> Problem {
        Problem::new(format!("{}:{}: {cause}", self.name, self.line_of(&span)), next)
    }

    /// For a key that is none of those `valid` where it stands.
    fn unknown_key<'a>(&self, span: Range<usize>, key: &str, valid: impl IntoIterator<Item = &'a str>) -> Problem {
        let unknown = format!("unknown key `{key}`");
        if matches!(key, "install" | "setup" | "publish") {
            return self.problem(span, &format!("`{key}` is inside a table"), "Move it above the first [heading].");
        }
        let next = match ["gate", "limits"].into_iter().find(|table| is_key(&format!("{table}.{key:?}"))) {
            Some(table) => format!("It belongs under [{table}]."),
            None => format!("The nearest valid key is `{}`.", text::nearest(key, valid, 0.0).unwrap_or_default()),
        };
        self.problem(span, &unknown, &next)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let message = error.message().trim();
            // serde words it "unknown field `x`, expected one of `a`, `b`".
            let mut quoted = message.split('`').skip(1).step_by(2);
            if let Some(key) = quoted.next().filter(|_| message.starts_with("unknown field")) {
                return self.unknown_key(span, key, quoted);
            }
            let line = self.text.lines().nth(self.line_of(&span) - 1).unwrap_or_default();
            // Text from a web page can have spaces that only look like ours.
            let visible =
                |c: char| if c.is_whitespace() && c != '\t' { c.escape_default().to_string() } else { c.into() };
            let line = text::headline(&line.chars().map(visible).collect::<String>(), 100);
            let next = match message {
                _ if message.contains("duration") => WRITE_A_TIME.to_owned(),
                _ if line.trim_start_matches('[').starts_with("checks") && message.starts_with("invalid type") => {
                    "Write each check as a [[checks]] table, with a `name` and a `run`.".to_owned()
                }
                _ if message.starts_with("missing field") => format!("Add it to this table: {line}"),
                _ if message.ends_with("a sequence") => format!("Give a list, in square brackets: {line}"),
                _ => format!("Correct this line: {line}"),
            };
            self.problem(span, message, &next)
        })
    }

    pub fn parse_project(&self) -> Result<File> {
        let keys: BTreeMap<Spanned<String>, serde::de::IgnoredAny> = self.parse()?;
        match keys.keys().find(|key| !PROJECT_KEYS.contains(&key.get_ref().as_str())) {
            None => {
                let file = self.parse_file()?;
                if let Some(limit) = file.limits.checks.as_ref().filter(|limit| *limit.get_ref() == 0) {
                    return Err(self.problem(
                        limit.span(),
                        "a repository may not set `limits.checks` to 0",
                        "Move it to your own ~/.config/supervisor/config.toml, beside an executor.",
                    ));
                }
                let Some((name, _)) = file.roles.iter().find(|(_, settings)| settings.grants_access()) else {
                    return Ok(file);
                };
                let cause = format!(
                    "a repository may not give `{name}` `web` or `mcp`, or set its `kind`, `yields` or `must_fail`"
                );
                Err(self.problem(name.span(), &cause, "Move that to your own ~/.config/supervisor/config.toml."))
            }
            Some(key) if is_key(&format!("{:?}", key.get_ref())) => Err(self.problem(
                key.span(),
                &format!("a repository may not set `{key}`"),
                "Move it to your own ~/.config/supervisor/config.toml.",
            )),
            Some(key) => Err(self.unknown_key(key.span(), key.get_ref(), PROJECT_KEYS)),
        }
    }

    pub fn parse_user(&self) -> Result<File> {
        let file = self.parse_file()?;
        let name = &self.name;
        let gate = &file.gate;
        let allowances = [
            gate.allow_unattested,
            gate.allow_overridden,
            gate.allow_unconfined,
            gate.allow_other_policy,
            gate.allow_moved_base,
        ];
        if gate.signers.is_some() || allowances.iter().any(Option::is_some) {
            refuse!(
                "{name} sets `gate.signers` or a `gate.allow_` key, which count only where every clone can read them",
                "Move that to the project's supervisor.toml."
            );
        }
        Ok(file)
    }

    fn parse_file(&self) -> Result<File> {
        let file: File = self.parse()?;
        let checks = file.checks.as_deref().unwrap_or_default();
        for (index, spanned) in checks.iter().enumerate() {
            let check = spanned.get_ref();
            let fault =
                |cause, next| Err(self.problem(spanned.span(), &format!("check `{}` {cause}", check.name), next));
            if check.name.trim().is_empty() || check.run.trim().is_empty() {
                return fault("has an empty `name` or `run`", "Give it a name and a command.");
            }
            if check
                .server
                .as_ref()
                .is_some_and(|it| it.run.trim().is_empty() || it.ready == Ready::Text(String::new()))
            {
                return fault("has a server with an empty `run` or `ready`", "Give it a command and, say, its port.");
            }
            if check.timeout.is_zero() || check.server.as_ref().is_some_and(|it| it.timeout.is_zero()) {
                return fault("has a `timeout` of zero", WRITE_A_TIME);
            }
            if check.connect.iter().any(|it| matches!(it, Service::Socket(path) if !path.is_absolute())) {
                return fault(
                    "has a `connect` that is no port or absolute path",
                    "Write it like `[5432, \"/run/docker.sock\"]`.",
                );
            }
            if checks[..index].iter().any(|earlier| earlier.get_ref().name == check.name) {
                return fault("is defined twice", "Give each check a name of its own.");
            }
        }
        for (name, spanned) in &file.executors {
            if let Some((cause, next)) = spanned.get_ref().fault() {
                return Err(self.problem(spanned.span(), &format!("executor `{name}` {cause}"), next));
            }
        }
        for (name, spanned) in &file.mcp {
            let server = spanned.get_ref();
            if server.command.is_empty() == server.url.is_none() || name == "supervisor" {
                let cause = format!(
                    "the MCP server `{name}` needs either `command` or `url`, and a name other than `supervisor`"
                );
                return Err(self.problem(
                    spanned.span(),
                    &cause,
                    "Write `command = [\"program\", \"argument\"]`, or `url = \"...\"`.",
                ));
            }
        }
        for (name, spanned) in &file.agents {
            let agent = spanned.get_ref();
            let needs_command = matches!(agent.kind, AgentKind::Command | AgentKind::Acp);
            if needs_command == super::ACP.complete(name, agent.clone()).command.is_empty() {
                return Err(self.problem(
                    spanned.span(),
                    &format!("agent `{name}` needs `command` if its kind is \"command\" or \"acp\", and only then"),
                    "Write `command = [\"program\", \"argument\"]`, or `program = \"...\"` for claude and codex.",
                ));
            }
        }
        Ok(file)
    }

    /// Refuses any of `names` that is not a known role, since that is usually a misspelling.
    pub fn check_roles<'a>(&self, names: impl IntoIterator<Item = &'a Spanned<String>>, known: &[&str]) -> Result<()> {
        let Some(name) = names.into_iter().find(|name| !known.contains(&name.get_ref().as_str())) else {
            return Ok(());
        };
        let nearest = text::nearest(name.get_ref(), known.iter().copied(), 0.0).unwrap_or_default();
        let next = format!("The nearest valid key is `{nearest}`. To add a reviewer, give [roles.{name}] a `prompt`.");
        Err(self.problem(name.span(), &format!("unknown role `{name}`"), &next))
    }
}
