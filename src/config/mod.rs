//! Layered configuration: the project's file over the user's, over defaults.

mod file;
mod roles;

use std::collections::BTreeMap;

use toml::Spanned;

pub use file::{Sandbox, Source};
pub use roles::{RoleDefinition, route};

use crate::model::*;
use crate::{Result, refuse, text};
use file::{File, RoleSettings};

pub const PROJECT_FILE: &str = "supervisor.toml";

/// Our own policy, and what the user's tools would run or obey without being asked.
const PROTECTED: &[&str] = &[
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
    "**/{CLAUDE.md,CLAUDE.local.md,AGENTS.md,AGENTS.override.md,GEMINI.md}",
    ".github/copilot-instructions.md",
];

#[derive(Clone)]
pub struct Config {
    pub policy: Policy,
    pub sandbox: Sandbox,
    agents: BTreeMap<String, Agent>,
    roles: BTreeMap<RoleName, RoleDefinition>,
}

impl Config {
    /// `also_protected` is for what only the repository knows, such as where its hooks are.
    pub fn layered(project: Option<&Source>, user: Option<&Source>, also_protected: Vec<String>) -> Result<Self> {
        let upper = project.map_or(Ok(File::default()), Source::parse_project)?;
        let lower = user.map_or(Ok(File::default()), Source::parse_user)?;

        let mut roles = roles::shipped()?;
        let files = [&upper, &lower];
        let listed = || files.into_iter().flat_map(|file| file.gate.reviewers.iter().flatten());
        let has_a_use = |(name, settings): &(&Spanned<String>, &RoleSettings)| {
            settings.prompt.is_some() || listed().any(|reviewer| reviewer == *name)
        };
        let own = files.into_iter().flat_map(|file| &file.roles).filter(has_a_use).map(|(name, _)| name.get_ref());
        let known: Vec<&str> = roles.keys().map(RoleName::as_str).chain(own.map(String::as_str)).collect();
        for (source, file) in [(project, &upper), (user, &lower)] {
            let names = file.roles.keys().chain(file.gate.reviewers.iter().flatten());
            source.map_or(Ok(()), |source| source.check_roles(names, &known))?;
        }
        let reviewers = match upper.gate.reviewers.as_ref().or(lower.gate.reviewers.as_ref()) {
            Some(names) => names.iter().map(RoleName::new).collect(),
            None => vec![RoleName::new(roles::DEFAULT_REVIEWER)],
        };

        let own_reviewer = roles[&RoleName::new(roles::DEFAULT_REVIEWER)].clone();
        for name in upper.roles.keys().chain(lower.roles.keys()) {
            let settings_in = |file: &File| file.roles.get(name).cloned().unwrap_or_default();
            let settings = settings_in(&upper).over(settings_in(&lower));
            let role = roles.entry(RoleName::new(name)).or_insert_with(|| own_reviewer.clone());
            role.agents = settings.agent.map_or(role.agents.clone(), |agent| vec![agent]);
            role.model = settings.model.or(role.model.take());
            role.effort = settings.effort.or(role.effort.take());
            role.prompt = settings.prompt.unwrap_or(role.prompt.clone());
        }

        let built_in = [AgentKind::Claude, AgentKind::Codex].map(|kind| (kind.to_string(), Agent::of_kind(kind)));
        let declared = lower.agents.into_iter().map(|(name, agent)| (name, agent.into_inner()));
        let added = [&upper.gate.protected, &lower.gate.protected].into_iter().flat_map(Globs::patterns).cloned();
        let protected = PROTECTED.iter().map(ToString::to_string).chain(also_protected).chain(added).collect();
        let (high, low, default) = (upper.limits, lower.limits, Limits::default());
        let config = Self {
            policy: Policy {
                setup: [upper.install.or(lower.install), upper.setup.or(lower.setup)].into_iter().flatten().collect(),
                checks: upper.checks.or(lower.checks).map(|all| all.into_iter().map(|it| it.into_inner()).collect()),
                reviewers,
                protected: Globs::new(protected, true)?,
                limits: Limits {
                    attempts: high.attempts.or(low.attempts).map_or(default.attempts, Into::into),
                    session: high.session.or(low.session).unwrap_or(default.session),
                    silence: high.silence.or(low.silence).unwrap_or(default.silence),
                    retries: high.retries.or(low.retries).unwrap_or(default.retries),
                },
                sandbox: lower.sandbox.kind,
            },
            sandbox: lower.sandbox,
            agents: built_in.into_iter().chain(declared).collect(),
            roles,
        };
        for name in &config.policy.reviewers {
            if config.role(name)?.kind != RoleKind::Judge {
                refuse!("`gate.reviewers` names `{name}`, which is not a reviewing role", "Take it out of the list.");
            }
        }
        Ok(config)
    }

    pub fn role(&self, name: &RoleName) -> Result<&RoleDefinition> {
        let known = || text::listed(self.roles.keys());
        self.roles.get(name).ok_or_else(|| {
            let next = format!("The roles are {}. Define another under [roles.{name}].", known());
            crate::Problem::new(format!("there is no role called `{name}`"), next)
        })
    }

    pub fn agent(&self, name: &str) -> Result<&Agent> {
        let known = || text::listed(self.agents.keys());
        self.agents.get(name).ok_or_else(|| {
            let next = format!("The agents are {}. Define another under [agents.{name}] in your config.toml.", known());
            crate::Problem::new(format!("there is no agent called `{name}`"), next)
        })
    }
}

/// The user's `notify` command as a program and its arguments, or empty.
pub fn notify_command(user: &Source) -> Result<Vec<String>> {
    Ok(match user.parse_user()?.notify {
        Some(file::CommandLine::Shell(script)) => vec!["sh".to_owned(), "-c".to_owned(), script],
        Some(file::CommandLine::Words(words)) => words,
        None => Vec::new(),
    })
}

/// The variables that the user's file names, beyond those that are always allowed.
pub fn variables(user: &Source) -> Result<Vec<String>> {
    let file = user.parse_user()?;
    Ok(file.agents.into_values().filter_map(|agent| agent.into_inner().api_key_env).chain(file.sandbox.env).collect())
}

#[cfg(test)]
mod tests;
