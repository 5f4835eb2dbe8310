//! `supervisor worker`: running checks for a supervisor at the other end of stdin and stdout.

mod job;
mod link;
mod store;

use crate::checks::platform;
use crate::checks::protocol::{Machine, Report, Request, Terms};
use crate::config::{Config, UserFiles};
use crate::model::Hash;
use crate::os::{self, Env, Vars};
use crate::sandbox::{self, Sandbox};
use crate::{Problem, Result};
use link::Link;
pub use link::not_a_supervisor;
use store::Stores;

const NO_SANDBOX: &str = "Install bubblewrap there and allow it user namespaces, as a privileged pod does.\n\
                          If each worker has a pod of its own that you trust to confine it, set `is_sandbox = true` for this\n\
                          executor in your config.toml; the evidence will say so.";

/// Returns once the supervisor has gone.
pub fn serve() -> Result<()> {
    let Some((link, terms)) = Link::accept()? else { return Ok(()) };
    match work(&link, &terms) {
        Err(problem) if !link.stop().is_requested() => link.send(&Report::Failed(problem))?,
        _ => {}
    }
    link.close()
}

fn work(link: &Link, terms: &Terms) -> Result<()> {
    let env = environment(terms)?;
    // Its own user's settings have no say in what a check means.
    let mut config = Config::layered(None, &UserFiles::default(), None, Vec::new())?;
    config.policy.sandbox = terms.sandbox.kind;
    config.sandbox = terms.sandbox.clone();
    link.send(&Report::Ready(machine(&config, &env)?))?;
    let mut stores = Stores::new(&env)?;
    while let Some(request) = link.receive() {
        let Request::Run(order) = request else { return Err(link::out_of_turn()) };
        let run = job::run(*order, &config, &env, &mut stores, link)?;
        link.send(&Report::Finished(Box::new(run)))?;
    }
    Ok(())
}

fn environment(terms: &Terms) -> Result<Env> {
    let named = terms.sandbox.env.iter().chain(&terms.sandbox.credentials.env);
    let own = sandbox::capture_env(&Vec::from_iter(named.map(String::as_str)))?;
    own.guard_secrets();
    // A test that skips itself without one would pass here and fail at home.
    if let Some(name) = terms.withheld.iter().find(|name| own.get(name).is_none()) {
        crate::refuse!(
            "checks get {name}, which looks secret and so is not sent, and the worker has no value of its own",
            "Set it where the worker runs, or name it in the executor's `env` for an engine that passes it on."
        );
    }
    let mut added: Vars = terms.vars.clone();
    added.retain(|name, _| own.get(name).is_none());
    // The job brings the settings of git that bear on a checkout.
    added.insert("GIT_CONFIG_GLOBAL".to_owned(), "/dev/null".to_owned());
    added.insert("GIT_CONFIG_NOSYSTEM".to_owned(), "1".to_owned());
    Ok(own.with(added))
}

/// Fails unless this machine can run a job as `config` asks.
fn machine(config: &Config, env: &Env) -> Result<Machine> {
    os::HostCommand::new("git", env)?;
    os::make_private_dir(&env.state_dir())?;
    let scratch = tempfile::tempdir_in(env.state_dir())?;
    let sandbox =
        Sandbox::new(&config.sandbox, env, &[], Vec::new()).and_then(|it| it.probe(scratch.path()).map(|()| it));
    os::remove_tree(scratch.path())?;
    let sandbox = sandbox.map_err(|problem| match problem.is_lack_of_space() {
        true => problem,
        false => Problem::new(problem.cause, NO_SANDBOX),
    })?;
    let environment = Hash::of(format!("{} {}", sandbox.settings_id(), sandbox.programs_id()));
    Ok(Machine { platform: platform(), environment })
}
