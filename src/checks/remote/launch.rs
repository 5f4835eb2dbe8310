//! All that decides what one of an executor's workers is.

use std::process::Command;

use super::protocol::Terms;
use crate::config::{Config, Executor};
use crate::model::{Hash, SandboxKind};
use crate::os::{self, Env, Vars};
use crate::{Problem, Result, refuse, secrets};

/// These bear on what a check prints and how it sorts, and name nothing on this machine.
const LOCALE: [&str; 4] = ["LANG", "LANGUAGE", "LC_*", "TZ"];

#[derive(Clone)]
pub struct Launch {
    pub name: String,
    pub settings: Executor,
    pub terms: Terms,
    /// Workers with the same can stand in for each other.
    pub id: Hash,
    env: Env,
}

impl Launch {
    pub fn new(name: &str, settings: &Executor, config: &Config, env: &Env) -> Self {
        let mut sandbox = config.sandbox.clone();
        if settings.is_sandbox {
            sandbox.kind = SandboxKind::None;
        }
        let (secret, vars): (Vars, Vars) =
            vars_for_checks(config, env).into_iter().partition(|(name, value)| is_secret(name, value));
        let terms = Terms { vars, withheld: secret.into_keys().collect(), sandbox, silence: settings.silence };
        let id = Hash::of(format!("{name} {settings:?} {terms:?} {:?}", vars_for_command(settings, env)));
        Self { name: name.to_owned(), settings: settings.clone(), terms, id, env: env.clone() }
    }

    pub fn command(&self) -> Result<Command> {
        let (program, arguments) = self.settings.command.split_first().ok_or(Problem::unforeseen("no command"))?;
        let Some(path) = self.env.find_program(program) else {
            refuse!(
                "`{program}` is not installed",
                "Install it, or correct the executor's `command` in your config.toml."
            );
        };
        let mut command = Command::new(path);
        // An engine may start the worker in the same directory, and every host has this one.
        command.args(arguments).current_dir("/").env_clear().envs(vars_for_command(&self.settings, &self.env));
        Ok(command)
    }
}

/// An engine may pass all of them on to the worker, so no login is among them unless the user names it.
fn vars_for_command(settings: &Executor, env: &Env) -> Vars {
    let mut vars = env.for_host();
    // Git's can hold a token for a remote, and a proxy's address a password.
    vars.retain(|name, value| !name.starts_with("GIT_") && !has_password(value));
    vars.extend(env.pick(&Vec::from_iter(settings.variables())));
    vars
}

fn vars_for_checks(config: &Config, env: &Env) -> Vars {
    let of_this_machine = env.for_host();
    let mut vars = env.pick(&Vec::from_iter(config.sandbox.env.iter().map(String::as_str)));
    vars.retain(|name, _| !of_this_machine.contains_key(name));
    vars.extend(env.pick(&LOCALE));
    vars
}

fn is_secret(name: &str, value: &str) -> bool {
    let looks_secret = secrets::looks_random(value) || secrets::would_garble(value) || has_password(value);
    !os::is_listed(name, &LOCALE) && (secrets::is_secret_name(name) || looks_secret)
}

fn has_password(value: &str) -> bool {
    url::Url::parse(value).is_ok_and(|url| url.password().is_some())
}
