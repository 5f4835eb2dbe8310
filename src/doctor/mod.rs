//! Finding out whether this machine, and the repository if there is one, is ready for a run.

mod executors;
mod probe;
mod setup;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::config::{Config, DEFAULT_WRITER, Detected, UserFiles};
use crate::model::{Agent, AgentKind, RoleName};
use crate::os::{Env, HostCommand, Stop};
use crate::project::Project;
use crate::repo::Repo;
use crate::request::roles::assign_agent;
use crate::sandbox::{Exit, Io, Job, Output, Sandbox, SandboxDirs, Watch};
use crate::{Problem, Result, agents, refuse, text, workflow};

/// The versions that the tests run.
const TESTED: [&str; 2] =
    [include_str!("../../tests/clis/package.json"), include_str!("../../tests/clis/acp/package.json")];

#[derive(Serialize)]
pub struct Diagnosis {
    pub name: String,
    #[serde(rename = "status")]
    pub health: Health,
    pub detail: String,
    pub next: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// Runs work without it.
    Warning,
    Broken,
}

/// Tells of each thing as soon as it is known. With `probe`, each usable CLI is given a small task.
pub fn examine(root: &Path, probe: bool, tell: &mut dyn FnMut(Diagnosis)) -> Result<()> {
    let mut note = |name: &str, otherwise: Health, outcome: Result<String>| {
        let (health, detail, next) = match outcome {
            Ok(detail) => (Health::Ok, detail, None),
            Err(Problem { cause, next, .. }) => (otherwise, cause, Some(next)),
        };
        tell(Diagnosis { name: name.to_owned(), health, detail, next });
        health == Health::Ok
    };
    let env = Project::environment()?;
    note("git", Health::Broken, version_of("git", "--version", [2, 36], &env));
    note("tmux", Health::Warning, version_of("tmux", "-V", [3, 0], &env));

    let users = UserFiles::read(&env.config_dir()).and_then(|files| Config::layered(None, &files, None, Vec::new()));
    note(
        "your configuration",
        Health::Broken,
        users.clone().map(|_| format!("valid, in {}", env.config_dir().display())),
    );
    let Ok(mut config) = users else { return Ok(()) };
    match Project::around(root).and_then(|project| Ok((project.checked_out_target()?, project))) {
        Err(problem) => {
            // Being outside a repository is no fault, but one whose journal cannot be opened allows no run.
            let is_unusable = Repo::around(root, &env).is_ok() && Project::around(root).is_err();
            note("project", if is_unusable { Health::Broken } else { Health::Warning }, Err(problem));
        }
        Ok((target, project)) => {
            let own = project.config(&target);
            let needs_checks = if project.is_blank(&target)? && own.is_ok() { Health::Warning } else { Health::Broken };
            let found = own.clone().and_then(|config| commands(&config, &target));
            config = own.unwrap_or(config);
            let missing = config.detected.as_ref().and_then(|detected| missing_programs(detected, &env));
            match (found, missing) {
                (Ok(found), Some(missing)) => note("project", Health::Broken, Err(lacking(&found, &missing))),
                (Ok(found), None) if config.detected.as_ref().is_some_and(|detected| detected.is_guess) => {
                    note("project", Health::Warning, Err(guessed(&found)))
                }
                (found, _) => note("project", needs_checks, found),
            };
            if !config.policy.uncovered.is_empty() {
                note("CI", Health::Warning, Err(not_covered(&config.policy.uncovered)));
            }
            for request in config.consent.missing() {
                let problem = Problem::new(format!("it asks for {request}"), "If you agree, run `supervisor trust`.");
                note("project", Health::Warning, Err(problem));
            }
            for outcome in setup::examine(&project, &target, &config).unwrap_or_else(|problem| vec![Err(problem)]) {
                note("builder's setup", Health::Warning, outcome);
            }
        }
    }

    crate::os::make_private_dir(&env.state_dir())?;
    let scratch = tempfile::tempdir_in(env.state_dir())?;
    let sandbox =
        Sandbox::new(&config.sandbox, &env, &[], Vec::new()).and_then(|it| it.probe(scratch.path()).map(|()| it));
    let dirs = SandboxDirs::within(scratch.path());
    let severity = if sandbox.is_ok() { Health::Warning } else { Health::Broken };
    note("sandbox", severity, sandbox.as_ref().map_err(Clone::clone).and_then(|it| describe(it, &dirs, &env)));
    if let Ok(sandbox) = &sandbox {
        note("limits", Health::Warning, Ok(sandbox.describe_limits()));
    }

    let (findings, can_run_checks) = executors::examine(&config, &env);
    for (name, outcome) in findings {
        note(&name, if can_run_checks { Health::Warning } else { Health::Broken }, outcome);
    }

    let is_wanted = |name: &String| config.roles.values().any(|role| role.agents().unwrap_or_default().contains(name));
    for (name, agent) in &config.agents {
        if agent.kind == AgentKind::Acp && !is_wanted(name) && agents::locate(agent, &env).is_err() {
            continue;
        }
        let is_usable = note(name, Health::Warning, agent_health(agent, &env, sandbox.as_ref().ok(), &dirs));
        if is_usable && probe && agent.kind != AgentKind::Command {
            note(&format!("{name}, probed"), Health::Broken, probe::probe(name, &env));
        }
    }
    let roles = [RoleName::new(DEFAULT_WRITER)].into_iter().chain(config.policy.reviewers.clone());
    let played =
        roles.map(|role| assign_agent(&role, &config, &env).map(|(it, _)| format!("{} is the {role}", it.agent_name)));
    note("roles", Health::Broken, played.collect::<Result<Vec<_>>>().map(text::listed));
    Ok(crate::os::remove_tree(scratch.path())?)
}

/// The numbers of the first word that starts with a digit.
fn numbers(said: &str) -> Vec<u32> {
    let word = said.split([' ', '-']).find(|word| word.starts_with(|c: char| c.is_ascii_digit())).unwrap_or_default();
    word.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse().ok()).collect()
}

fn version_of(program: &str, flag: &str, [major, minor]: [u32; 2], env: &Env) -> Result<String> {
    let said = HostCommand::new(program, env)?.arg(flag).text()?;
    if (vec![0]..vec![major, minor]).contains(&numbers(&said)) {
        refuse!("{said} is too old", "Install {program} {major}.{minor} or later.");
    }
    Ok(said)
}

fn commands(config: &Config, target: &str) -> Result<String> {
    match (&config.detected, &config.policy.checks) {
        (Some(Detected { commands, .. }), _) => Ok(format!("detected on {target}: {commands}")),
        (_, Some(none)) if none.is_empty() => Ok(format!("{target} relies on review alone")),
        (_, Some(checks)) => Ok(format!("{target} has the checks {}", text::listed(checks.iter().map(|it| &it.name)))),
        (_, None) => Err(workflow::no_checks()),
    }
}

fn missing_programs(detected: &Detected, env: &Env) -> Option<String> {
    let missing = detected.programs.iter().filter(|program| env.find_program(program).is_none());
    Some(text::listed(missing)).filter(|missing| !missing.is_empty())
}

fn lacking(found: &str, missing: &str) -> Problem {
    Problem::new(
        format!("{found}; but PATH has no {missing}"),
        format!("Install {missing}, or run `supervisor init` and correct the commands."),
    )
}

fn guessed(found: &str) -> Problem {
    Problem::new(
        format!("{found}; this is a guess, since such a rule need not run the tests"),
        "Run `supervisor init` and check the command, or have an agent find one with `supervisor init --propose`.",
    )
}

fn not_covered(steps: &[String]) -> Problem {
    let lines: String = steps.iter().map(|step| format!("- {step}\n")).collect();
    Problem::new(
        format!("no check covers {}", text::counted(steps.len(), "step")),
        format!(
            "{lines}A change that is accepted here can still fail those. Add any that can run here to supervisor.toml."
        ),
    )
}

fn describe(sandbox: &Sandbox, dirs: &SandboxDirs, env: &Env) -> Result<String> {
    if !sandbox.is_confined() {
        refuse!(
            "it is off, so agents and checks have all of your rights",
            "Remove `sandbox.kind` from your config.toml."
        );
    }
    let version = HostCommand::new("bwrap", env)?.arg("--version").text()?;
    if !sandbox.has_overlays(dirs) {
        refuse!(
            "{version} works, but makes no overlays here, so dependencies are copied for each check",
            "Overlays need Linux 5.11, a state directory on a local file system, and bubblewrap 0.11 or the right to \
             mount in a user namespace."
        );
    }
    Ok(format!("{version} works, with overlays"))
}

fn tested_version(package: &str) -> Option<String> {
    let mut lists = TESTED.iter().filter_map(|list| serde_json::from_str::<serde_json::Value>(list).ok());
    lists.find_map(|list| list["dependencies"][package].as_str().map(str::to_owned))
}

/// Asks a CLI for its version inside the sandbox, which also shows that it can start there.
fn agent_health(agent: &Agent, env: &Env, sandbox: Option<&Sandbox>, dirs: &SandboxDirs) -> Result<String> {
    let program = agents::locate(agent, env)?;
    let mut found = Vec::new();
    let package = agents::adapter(agent.kind).npm_package(agent);
    found.push(program.path.display().to_string());
    if let Some((sandbox, package)) = sandbox.zip(package) {
        let job = Job {
            program: program.path,
            args: vec!["--version".into()],
            installation: program.installation,
            ..Job::shell("", Io::Captured)
        };
        let mut said = String::new();
        let watch = Watch { timeout: Duration::from_secs(60), silence: None, stop: &Stop::new()? };
        let exit = sandbox.run(dirs, job, watch, |output| {
            if let Output::Other(lines) = output {
                let printed = text::printed(lines);
                let with_number = printed.lines().rfind(|line| !numbers(line).is_empty());
                said = with_number
                    .or(printed.lines().last().filter(|_| numbers(&said).is_empty()))
                    .unwrap_or(&said)
                    .to_owned();
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if exit != Exit::Code(0) {
            refuse!(
                "in the sandbox, its --version {exit}: {said}",
                "Add what it needs to `sandbox.read`, or install it anew."
            );
        }
        let tested = tested_version(package).filter(|tested| numbers(tested) != numbers(&said));
        found.push(said + &tested.map(|tested| format!(" (tested with {tested})")).unwrap_or_default());
    }
    let agent = agents::with_preferences(agent.clone(), env);
    let login = agents::login(&agent, env);
    let login = login.map_err(|it| Problem { cause: format!("{}; {}", found.join(", "), it.cause), ..it })?;
    Ok(found.into_iter().chain(login.description.map(|it| format!("paid by {it}"))).collect::<Vec<_>>().join(", "))
}
