//! Layered configuration: the project's file over the user's, over defaults.

mod acp;
mod detect;
mod executors;
mod file;
mod forges;
mod prices;
mod roles;
mod sandbox;
mod source;
mod testing;
mod trust;
mod user;

use std::collections::BTreeMap;

use toml::Spanned;

pub use acp::{ACP, Preset, PresetLogin};
#[cfg(test)]
pub use detect::Listed;
pub use detect::{Detected, Tree, cache_names, detect, first_file, is_blank, manifests, output_dirs, uncovered};
pub use executors::Executor;
pub use file::File;
pub use forges::{ForgeKind, ForgeSettings};
pub use prices::{Prices, Quote};
pub use roles::{DEFAULT_REVIEWER, DEFAULT_WRITER, RoleSettings, Routes};
pub use sandbox::{Credentials, Network, Sandbox};
pub use source::Source;
pub use testing::{TestFiles, TestPart, is_documentation};
pub use trust::{Consent, INCLUDE_FILE};
pub use user::{USER_FILE, UserFiles};

use crate::model::*;
use crate::{Problem, Result, refuse, text};

pub const PROJECT_FILE: &str = "supervisor.toml";

pub const AUTO_ROUTE: &str = "auto";

/// Our own policy, and what the user's tools would run or obey without being asked.
pub const PROTECTED: &[&str] = &[
    "**/supervisor.toml",
    "**/.supervisor",
    // Continuous integration
    ".github/{workflows,actions}",
    ".{gitea,forgejo}/workflows",
    "{.gitlab-ci.yml,.gitlab/ci,.circleci,.buildkite,.ci,.travis.yml,.drone.yml,.woodpecker,.woodpecker.yml}",
    "{Jenkinsfile,azure-pipelines.yml,bitbucket-pipelines.yml}",
    // Git and its hooks
    "**/{.githooks,.husky,.pre-commit-config.yaml}",
    "{lefthook,.lefthook,lefthook-local,.lefthook-local}.{yml,yaml,toml,json}",
    "**/{.gitattributes,.gitmodules,.lfsconfig,.worktreeinclude}",
    // Shells and editors
    "**/{.envrc,mise.toml,.mise.toml}",
    "**/{.vscode,.idea,.zed,.helix,.devcontainer,.devcontainer.json,*.code-workspace}",
    "**/{.exrc,.nvimrc,.nvim.lua,.vimrc,.dir-locals.el}",
    // Agents
    "**/{.claude,.codex,.agents,.cursor,.gemini,.windsurf,.mcp.json,.cursorrules,.windsurfrules,.clinerules}",
    "**/{.copilot,.opencode,opencode.json,opencode.jsonc}",
    "**/{CLAUDE.md,CLAUDE.local.md,AGENTS.md,AGENTS.override.md,GEMINI.md}",
    ".github/{copilot-instructions.md,copilot,instructions,hooks,skills,agents,extensions,plugin,lsp.json,mcp.json}",
    "REVIEW.md",
];

#[derive(Clone)]
pub struct Config {
    pub policy: Policy,
    test_patterns: Vec<String>,
    pub sandbox: Sandbox,
    pub executors: BTreeMap<String, Executor>,
    pub agents: BTreeMap<String, Agent>,
    own_prices: BTreeMap<String, prices::Price>,
    /// With the reason, for one of an agent's program that cannot be taken over.
    mcp: BTreeMap<String, Result<McpServer>>,
    pub roles: BTreeMap<RoleName, RoleSettings>,
    pub routes: Routes,
    pub default_route: String,
    /// Changes go through pull requests.
    pub publishes: bool,
    /// The text of the project's file, if it has one.
    pub project_file: Option<String>,
    /// What stands in for that file.
    pub detected: Option<Detected>,
    /// The text of the user's file, if they have one.
    pub user_file: Option<String>,
    pub consent: Consent,
}

impl Config {
    /// `also_protected` is for what only the repository knows, such as where its hooks are.
    pub fn layered(
        project: Option<&Source>,
        user: &UserFiles,
        profile: Option<&str>,
        also_protected: Vec<String>,
    ) -> Result<Self> {
        let upper = project.map_or(Ok(File::default()), Source::parse_project)?;
        let lower = user.file()?;
        let mut routes = roles::shipped_routes()?;
        routes.extend(lower.routes.clone());

        let files = [&upper, &lower];
        let listed = || files.into_iter().flat_map(|file| file.gate.reviewers.iter().flatten());
        let has_a_use = |(name, settings): &(&Spanned<String>, &RoleSettings)| {
            settings.prompt.is_some() || listed().any(|reviewer| reviewer == *name)
        };
        let own =
            files.into_iter().flat_map(|file| &file.roles).filter(has_a_use).map(|(name, _)| name.get_ref().as_str());
        let in_files = user.roles.iter().map(|(name, _)| name.as_str());
        let known: Vec<&str> = own.chain(in_files).chain(roles::shipped_names().map(|name| name as &str)).collect();
        for (source, file) in [(project, &upper), (user.config.as_ref(), &lower)] {
            let in_profiles = file.profiles.values().flat_map(|profile| profile.roles.keys());
            let names = file.roles.keys().chain(in_profiles).chain(file.gate.reviewers.iter().flatten());
            source.map_or(Ok(()), |source| source.check_roles(names, &known))?;
        }
        let reviewers = match upper.gate.reviewers.as_ref().or(lower.gate.reviewers.as_ref()) {
            Some(names) => names.iter().map(RoleName::new).collect(),
            None => vec![RoleName::new(roles::DEFAULT_REVIEWER)],
        };
        let mut profiles = if profile.is_some() { roles::shipped_profiles()? } else { BTreeMap::new() };
        profiles.extend(lower.profiles.clone());
        let profile = profile
            .map(|name| lookup("profile", name, &profiles, "Define it under [profiles] in your config.toml."))
            .transpose()?;
        let tables = [Some(&lower.roles), Some(&upper.roles), profile.map(|profile| &profile.roles)]
            .into_iter()
            .flatten()
            .flatten();
        let roles = roles::settle(
            user.roles.iter().cloned().chain(tables.map(|(name, it)| (RoleName::new(name), it.clone()))),
        )?;
        let has_access = |name: &Spanned<String>| {
            roles
                .get(&RoleName::new(name))
                .is_some_and(|it| it.web == Some(true) || it.mcp.iter().flatten().count() > 0)
        };
        if let Some((name, _)) =
            upper.roles.iter().find(|(name, settings)| settings.prompt.is_some() && has_access(name))
        {
            refuse!(
                "{PROJECT_FILE} replaces the prompt of `{name}`, to which you have given `web` or `mcp`",
                "Take that access away, or remove the repository's prompt."
            );
        }
        for (name, route) in &routes {
            roles::check_route(name, route, &roles)?;
        }

        let lower_agents: BTreeMap<_, _> =
            lower.agents.iter().map(|(name, it)| (name.clone(), it.get_ref().kind)).collect();
        let built_in = [AgentKind::Claude, AgentKind::Codex].map(|kind| (kind.to_string(), Agent::of_kind(kind)));
        let declared =
            lower.agents.into_iter().map(|(name, agent)| (name.clone(), ACP.complete(&name, agent.into_inner())));
        let added = [&upper.gate.protected, &lower.gate.protected].into_iter().flat_map(Globs::patterns).cloned();
        let protected = PROTECTED.iter().map(ToString::to_string).chain(also_protected).chain(added).collect();
        let high = upper.limits;
        let low = lower.limits;
        let default = Limits::default();
        let executors: BTreeMap<_, _> = lower.executors.into_iter().map(|(name, it)| (name, it.into_inner())).collect();
        let [asked_checks, own_checks] = [high.checks, low.checks].map(|it| it.map(Spanned::into_inner));
        // A program that was set up only to build would not know what to make of a request for a plan.
        let is_script = |agent: &String| lower_agents.get(agent).is_some_and(|agent| *agent == AgentKind::Command);
        let cannot_plan = |name| roles[name].has_borrowed_agents && roles[name].agents.iter().flatten().any(is_script);
        let usual_route = if routes[AUTO_ROUTE].first().is_some_and(cannot_plan) {
            crate::workflow::planning::PLAIN_ROUTE
        } else {
            AUTO_ROUTE
        };
        let default_route = lower.route.unwrap_or(usual_route.to_owned());
        let mut consent = Consent { given: user.trusted.clone(), asked: Vec::new() };
        consent.asked.extend(upper.checks.iter().flatten().flat_map(|check| trust::requests(check.get_ref())));
        consent.asked.sort();
        consent.asked.dedup();
        let own_budget = low.budget.unwrap_or(default.budget);
        let budget = high.budget.filter(|asked| *asked <= own_budget || consent.ask(trust::budget_request(*asked)));
        let config = Self {
            policy: Policy {
                install: upper.install.or(lower.install),
                setup: upper.setup.or(lower.setup),
                included: Vec::new(),
                checks: upper.checks.or(lower.checks).map(|all| all.into_iter().map(|it| it.into_inner()).collect()),
                uncovered: Vec::new(),
                refs: None,
                reviewers,
                protected: Globs::new(protected, true)?,
                fail_before: upper.gate.fail_before.or(lower.gate.fail_before).unwrap_or_default(),
                mutants: upper.gate.mutants.or(lower.gate.mutants).unwrap_or_default(),
                limits: Limits {
                    attempts: high.attempts.or(low.attempts).map_or(default.attempts, Into::into),
                    session: high.session.or(low.session).unwrap_or(default.session),
                    silence: high.silence.or(low.silence).unwrap_or(default.silence),
                    retries: high.retries.or(low.retries).unwrap_or(default.retries),
                    jobs: high.jobs.or(low.jobs).map_or(default.jobs, Into::into),
                    checks: if own_checks == Some(0) { own_checks } else { asked_checks.or(own_checks) },
                    budget: budget.unwrap_or(own_budget),
                },
                sandbox: lower.sandbox.kind,
                sandboxing_executors: executors.iter().filter(|(_, it)| it.is_sandbox).map(|it| it.0.clone()).collect(),
            },
            test_patterns: [upper.gate.tests.patterns(), lower.gate.tests.patterns()].concat(),
            sandbox: lower.sandbox,
            executors,
            own_prices: lower.prices,
            agents: built_in.into_iter().chain(ACP.agents()).chain(declared).collect(),
            mcp: lower.mcp.into_iter().map(|(name, server)| (name, Ok(server.into_inner()))).collect(),
            roles,
            routes,
            default_route,
            publishes: upper.publish.or(lower.publish).unwrap_or(false),
            project_file: project.map(|source| source.text.clone()),
            detected: None,
            user_file: user.config.as_ref().map(|source| source.text.clone()),
            consent,
        };
        config.route(&config.default_route)?;
        for name in &config.policy.reviewers {
            if config.role(name)?.kind != Some(RoleKind::Judge) {
                refuse!("`gate.reviewers` names `{name}`, which is not a reviewing role", "Take it out of the list.");
            }
        }
        Ok(config)
    }

    /// Changes when either file is edited.
    pub fn files_id(&self) -> Hash {
        Hash::of(format!("{:?} {:?}", self.user_file, self.project_file))
    }

    pub fn test_files(&self) -> Result<TestFiles> {
        Ok(TestFiles::new(&self.test_patterns, &self.policy)?)
    }

    pub fn prices(&self) -> Result<Prices> {
        Prices::shipped_under(self.own_prices.clone())
    }

    pub fn role(&self, name: &RoleName) -> Result<&RoleSettings> {
        self.roles
            .get(name)
            .ok_or_else(|| unknown("role", name.as_str(), self.roles.keys(), "Define it under [roles]."))
    }

    pub fn check(&self, name: &str) -> Result<&Check> {
        let checks = self.policy.checks();
        let next =
            "A plan's criterion is waived by the name of its change, as in `supervisor waive CHANGE 'criterion 1'`.";
        let found = checks.iter().find(|check| check.name == name);
        found.ok_or_else(|| unknown("check", name, checks.iter().map(|check| &check.name), next))
    }

    pub fn route(&self, name: &str) -> Result<&Vec<RoleName>> {
        lookup("route", name, &self.routes, "Define another under [routes] in your config.toml.")
    }

    pub fn agent(&self, name: &str) -> Result<&Agent> {
        lookup("agent", name, &self.agents, &format!("Define another under [agents.{name}] in your config.toml."))
    }

    pub fn mcp_server(&self, name: &str) -> Result<&McpServer> {
        let next = format!("Add it to Claude Code or Codex, or define it under [mcp.{name}] in your config.toml.");
        lookup("MCP server", name, &self.mcp, &next)?.as_ref().map_err(Clone::clone)
    }

    /// Has `find` supply the servers that roles name and that no file defines.
    pub fn add_mcp_servers(&mut self, find: impl Fn(&str) -> Option<Result<McpServer>>) {
        for name in self.roles.values().flat_map(|role| role.mcp.iter().flatten()) {
            if !self.mcp.contains_key(name) {
                self.mcp.extend(find(name).map(|server| (name.clone(), server)));
            }
        }
    }
}

fn lookup<'a, T>(what: &str, name: &str, known: &'a BTreeMap<String, T>, next: &str) -> Result<&'a T> {
    known.get(name).ok_or_else(|| unknown(what, name, known.keys(), next))
}

fn unknown(what: &str, name: &str, known: impl Iterator<Item = impl AsRef<str>>, next: &str) -> Problem {
    let known =
        Some(text::listed(known)).filter(|known| !known.is_empty()).map(|known| format!("The {what}s are {known}. "));
    Problem::new(format!("there is no {what} called `{name}`"), known.unwrap_or_default() + next)
}

#[cfg(test)]
mod tests;
