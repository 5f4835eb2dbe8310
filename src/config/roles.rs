//! Roles and routes: those that are compiled in, under the user's and the project's settings for them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Source;
use crate::model::{AgentTool, Globs, RoleKind, RoleName, Yields};
use crate::{Result, refuse};

macro_rules! shipped {
    ($($name:literal),*) => {
        &[$((
            $name,
            include_str!(concat!("../../roles/", $name, ".toml")),
            include_str!(concat!("../../prompts/", $name, ".md")),
        )),*]
    };
}

const SHIPPED: &[(&str, &str, &str)] = shipped![
    "architect",
    "authority",
    "builder",
    "debugger",
    "planner",
    "researcher",
    "reviewer",
    "scout",
    "scribe",
    "test-author",
    "verifier"
];

/// The roles that the user's own are modelled on.
pub const DEFAULT_REVIEWER: &str = "verifier";
pub const DEFAULT_WRITER: &str = "builder";

pub type Routes = BTreeMap<String, Vec<RoleName>>;

/// One layer of a role's settings, from `roles/NAME.toml` or from `[roles.NAME]`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoleSettings {
    /// One line on what it does, which `supervisor roles` shows.
    pub about: Option<String>,
    /// What it yields. A new role is a `judge` unless it says otherwise.
    pub kind: Option<RoleKind>,
    /// What a reader's document is.
    pub yields: Option<Yields>,
    /// Its instructions. A judge or a writer without any has the verifier's or the builder's. A repository cannot set
    /// the prompt of a role that has `web` or `mcp`.
    pub prompt: Option<String>,
    /// Who plays it: `claude`, `codex`, a known ACP agent, or one under `agents`.
    pub agent: Option<String>,
    /// In place of `agent`, several in order of preference. The first that is installed and has a login plays it.
    pub agents: Option<Vec<String>>,
    /// The role whose agent and model it takes when it is given none. By default that is `verifier` for a judge, and
    /// `builder` for the others.
    pub like: Option<RoleName>,
    /// The model, in place of the agent's. It is dropped when a later layer names another agent.
    pub model: Option<String>,
    /// The reasoning effort, as the agent names it. It is dropped when a later layer names another agent.
    pub effort: Option<String>,
    /// All that a writer may change. Without any patterns it is not confined.
    pub writes: Option<Globs>,
    /// Whether a writer's files are tests, as the test-author's are. They must make a check fail, and a later change to
    /// them is `out-of-scope`.
    pub must_fail: Option<bool>,
    /// The supervisor's tools that it has.
    pub tools: Option<Vec<AgentTool>>,
    /// Whether it has the agent's web tools, and can reach every public host.
    pub web: Option<bool>,
    /// Its MCP servers. Each is defined under `mcp`, in `~/.claude.json` or in Codex's `config.toml`. One from those
    /// two files is refused if it has headers, a key or variables of your shell.
    pub mcp: Option<Vec<String>>,
    /// Whether its agents come from the role that it is like.
    #[serde(skip)]
    pub has_borrowed_agents: bool,
}

impl RoleSettings {
    /// Whether it sets what only the user may.
    pub fn grants_access(&self) -> bool {
        self.web.is_some()
            || self.mcp.is_some()
            || self.kind.is_some()
            || self.yields.is_some()
            || self.must_fail.is_some()
    }

    pub fn agents(&self) -> Option<Vec<String>> {
        self.agent.clone().map(|agent| vec![agent]).or(self.agents.clone())
    }

    fn over(self, lower: Self) -> Self {
        // A model and an effort belong to the agent that they were chosen for.
        let same_agent =
            self.agents().is_none() || self.agents() == lower.agents() || lower.agents().is_none_or(|it| it.len() > 1);
        Self {
            agents: self.agents().or(lower.agents()),
            agent: None,
            about: self.about.or(lower.about),
            kind: self.kind.or(lower.kind),
            yields: self.yields.or(lower.yields),
            prompt: self.prompt.or(lower.prompt),
            like: self.like.or(lower.like),
            model: self.model.or(lower.model.filter(|_| same_agent)),
            effort: self.effort.or(lower.effort.filter(|_| same_agent)),
            writes: self.writes.or(lower.writes),
            must_fail: self.must_fail.or(lower.must_fail),
            tools: self.tools.or(lower.tools),
            web: self.web.or(lower.web),
            mcp: self.mcp.or(lower.mcp),
            has_borrowed_agents: false,
        }
    }
}

pub fn shipped_names() -> impl Iterator<Item = &'static str> {
    SHIPPED.iter().map(|(name, ..)| *name)
}

pub fn shipped_routes() -> Result<Routes> {
    Source::new("roles/routes.toml".to_owned(), include_bytes!("../../roles/routes.toml"))?.parse()
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// Settings for roles, with the same keys as `roles.NAME`.
    #[schemars(with = "BTreeMap<String, RoleSettings>")]
    pub roles: BTreeMap<Spanned<String>, RoleSettings>,
}

pub fn shipped_profiles() -> Result<BTreeMap<String, Profile>> {
    Source::new("roles/profiles.toml".to_owned(), include_bytes!("../../roles/profiles.toml"))?.parse()
}

/// Lays `layers`, lowest first, over the shipped roles. Afterwards each has a kind, a prompt and agents.
pub fn settle(layers: impl Iterator<Item = (RoleName, RoleSettings)>) -> Result<BTreeMap<RoleName, RoleSettings>> {
    let mut roles = BTreeMap::new();
    for (name, definition, prompt) in SHIPPED {
        let definition = Source::new(format!("roles/{name}.toml"), definition.as_bytes())?.parse()?;
        roles.insert(RoleName::new(name), RoleSettings { prompt: Some(prompt.to_string()), ..definition });
    }
    for (name, settings) in layers {
        let lower = roles.remove(&name).unwrap_or_default();
        roles.insert(name, settings.over(lower));
    }
    let layered = roles.clone();
    for (name, role) in &mut roles {
        let kind = *role.kind.get_or_insert(RoleKind::Judge);
        let usual = RoleName::new(if kind == RoleKind::Judge { DEFAULT_REVIEWER } else { DEFAULT_WRITER });
        let like = role.like.as_ref().unwrap_or(&usual);
        let Some(pattern) = layered.get(like).filter(|it| it.agents().is_some()) else {
            refuse!(
                "the role `{name}` is to be like `{like}`, which is no role with an agent of its own",
                "Name another as `like`."
            );
        };
        if role.agents().is_none() {
            role.has_borrowed_agents = true;
            role.agents = pattern.agents();
            role.model = role.model.take().or(pattern.model.clone());
        }
        role.prompt = role.prompt.take().or(pattern.prompt.clone().filter(|_| pattern.kind == Some(kind)));
        if role.prompt.is_none() {
            refuse!(
                "the role `{name}` has no prompt",
                "Give it a `prompt`, or write prompts/{name}.md beside your config.toml."
            );
        }
    }
    Ok(roles)
}

/// A route has readers, then writers, then judges, and a planner only before nothing but readers.
pub fn check_route(name: &str, route: &[RoleName], roles: &BTreeMap<RoleName, RoleSettings>) -> Result<()> {
    if let Some(unknown) = route.iter().find(|role| !roles.contains_key(role)) {
        refuse!(
            "the route `{name}` has the unknown role `{unknown}`",
            "Name one from `supervisor roles`, or define it."
        );
    }
    let kinds: Vec<_> = route.iter().filter_map(|role| roles[role].kind).collect();
    let last_writer = route.iter().rfind(|role| roles[*role].kind == Some(RoleKind::Writer));
    let only_reads = kinds.iter().all(|kind| *kind == RoleKind::Reader);
    let plans = route.iter().any(|role| roles[role].yields == Some(Yields::Plan));
    let can_pass = last_writer.is_some_and(|writer| roles[writer].must_fail != Some(true)) && !plans;
    if kinds.is_empty() || !kinds.is_sorted() || !(only_reads || can_pass) {
        refuse!(
            "the route `{name}` is not in an order that can work",
            "Put readers first, then writers, the last of which can pass the checks, then reviewers. Only readers follow a planner."
        );
    }
    Ok(())
}
