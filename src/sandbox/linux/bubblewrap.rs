//! Running a job under bubblewrap.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, PipeReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use landlock::{Ruleset, RulesetAttr, RulesetError, Scope};
use tokio_util::sync::DropGuard;

use super::command_line::CommandLine;
use super::limiter::Limiter;
use super::machine::machine;
use super::namespace::Namespace;
use super::{cache_mounts, overlay};
use crate::os::{Env, HostCommand, lock};
use crate::sandbox::child::{Child, Ending};
use crate::sandbox::job::OnOutput;
use crate::sandbox::launch::Launch;
use crate::sandbox::limits::{Limits, Means, Resource};
use crate::sandbox::network::Gateway;
use crate::sandbox::visibility::Mounts;
use crate::sandbox::{Exit, Output, Watch, services};
use crate::{Context, Problem, Result, refuse, text};

const TIME_TO_FAIL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Bubblewrap {
    program: PathBuf,
    env: Env,
}

impl Bubblewrap {
    pub fn find(env: &Env) -> Result<Self> {
        let Some(program) = env.find_program("bwrap") else {
            refuse!(
                "bubblewrap is not installed, and nothing runs without the sandbox",
                "Install it: `sudo apt install bubblewrap`, or `dnf` or `pacman` likewise."
            );
        };
        Ok(Self { program, env: env.clone() })
    }

    /// Finds out in the background how limits can be kept, so that the first sandbox need not wait for that.
    pub fn prepare(&self, limits: Limits) {
        static BEGUN: Once = Once::new();
        BEGUN.call_once(|| {
            let this = self.clone();
            let _ = std::thread::Builder::new().spawn(move || drop(this.limiter(limits)));
        });
    }

    pub fn means(&self, limits: Limits, resource: Resource) -> Means {
        self.limiter(limits).try_means(resource)
    }

    fn limiter(&self, limits: Limits) -> Limiter {
        Limiter::new(limits, self.can_size_tmpfs(), &self.env)
    }

    /// It can from version 0.7 on, unless it is installed setuid.
    fn can_size_tmpfs(&self) -> bool {
        static KNOWN: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
        *lock(&KNOWN).entry(self.program.clone()).or_insert_with(|| {
            let is_setuid = self.program.metadata().is_ok_and(|it| it.permissions().mode() & 0o4000 != 0);
            let help = HostCommand::new("bwrap", &self.env).and_then(|bwrap| bwrap.arg("--help").text());
            !is_setuid && help.is_ok_and(|help| help.contains("--size"))
        })
    }

    pub fn can_overlay(&self, dir: &Path, lowers: &[PathBuf]) -> bool {
        overlay::can_overlay(&self.program, dir, lowers)
    }

    pub fn run(&self, launch: Launch, watch: &Watch, on_output: OnOutput) -> Result<Exit> {
        let Launch { dirs, registries, shares_network, limits, .. } = launch;
        let mounts = mounts_for(&launch)?;
        let (status, status_writer) = std::io::pipe()?;
        let (start_reader, start_writer) = std::io::pipe()?;

        // Left to itself, the kernel would allow half of the memory.
        let tmpfs_size = self.can_size_tmpfs().then(|| limits.temporary_space.unwrap_or(machine().memory));
        let mut line = CommandLine::new(&self.program, &mounts, dirs, shares_network, tmpfs_size)?;
        let _cache_writes = cache_mounts::mount(&mut line, &launch)?;
        line.add_settings(dirs, registries, &mounts)?;
        line.add_descriptor("--json-status-fd", status_writer);
        line.add_descriptor("--block-fd", start_reader);
        let mut program = line.finish(dirs, &launch.job)?;
        launch.complete(&mut program.command);

        let Launch { job, gateway, .. } = launch;
        let mut limiter = self.limiter(limits);
        let supervise = || {
            if shares_network {
                forbid_abstract_sockets().map_err(Problem::unforeseen)?;
            }
            let mut child = Child::start(program, job.io)?;
            let mut reports = StatusReports(BufReader::new(status));
            let init = reports.next_value("child-pid").filter(|&pid| pid > 0);
            if let Some(init) = init {
                child.set_init(init);
            }
            let _open_gateway = match init.zip(gateway) {
                Some((init, gateway)) => open_gateway(gateway, init, &mut child)?,
                None => None,
            };
            if let Some(init) = init {
                limiter.take_in(init);
            }
            let ending = limiter.during(|| {
                // Bubblewrap has held the program back until now.
                drop(start_writer);
                child.follow(watch, on_output)
            })?;
            let reached = limiter.reached();
            if let Some(limit) = reached {
                let _ = on_output(Output::Other(limit.was_reached().as_bytes()))?;
            }
            match (ending, reached) {
                (Ending::Exited { status, .. }, Some(limit)) if !status.success() => Ok(Exit::OverLimit(limit)),
                (Ending::Exited { status, first_output }, _)
                    if status.code().is_some() && reports.next_value("exit-code").is_none() =>
                {
                    Err(cannot_start(&first_output))
                }
                (ending, _) => Ok(ending.exit()),
            }
        };
        // Landlock binds the calling thread for good, so the child is started from a thread of its own.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, supervise).cannot("start a thread")?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn mounts_for(launch: &Launch) -> Result<Mounts> {
    let mut mounts = launch.mounts.clone();
    for path in &launch.job.installation {
        mounts.show_anyway(path);
    }
    for path in &launch.registries.found.paths {
        mounts.show_narrow(path);
    }
    for socket in services::sockets(&launch.job.services, launch.mounts)? {
        mounts.show_anyway(socket);
    }
    Ok(mounts)
}

/// Abstract sockets, such as X11's, come with the host's network. Kernels before 6.12 ignore this.
fn forbid_abstract_sockets() -> Result<(), RulesetError> {
    Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
    Ok(())
}

/// Bubblewrap's reports: the sandbox's first process, then the program's exit if it ever started.
struct StatusReports(BufReader<PipeReader>);

impl StatusReports {
    fn next_value(&mut self, field: &str) -> Option<i32> {
        let line = (&mut self.0).lines().next()?.ok()?;
        serde_json::from_str::<serde_json::Value>(&line).ok()?[field].as_i64()?.try_into().ok()
    }
}

fn open_gateway(gateway: Gateway, init: i32, child: &mut Child) -> Result<Option<DropGuard>> {
    match Namespace::of(init).and_then(|namespace| gateway.open(Arc::new(namespace))) {
        Ok(guard) => Ok(Some(guard)),
        // A sandbox that failed to start has its own account of why.
        Err(_) if child.ends_within(TIME_TO_FAIL) => Ok(None),
        Err(error) => {
            let _ = child.end();
            refuse!(
                "cannot give the sandbox its proxy: {error}",
                "To share this machine's network instead, set `sandbox.network = \"host\"` in your config.toml."
            );
        }
    }
}

pub fn cannot_start(said: &[u8]) -> Problem {
    let said = text::inline(&text::printed(said));
    let next = if said.contains("execvp") {
        "Check that the program and its interpreter exist, and add any directory that they need to `sandbox.read`."
    } else {
        "Bubblewrap needs user namespaces. On Ubuntu 24.04, install the .deb, or else `apparmor-profiles` and load its\n\
         `bwrap-userns-restrict`; in a container, allow them or run on the host. To do without a sandbox,\n\
         set `kind = \"none\"` under [sandbox] in your config.toml; all evidence will say so."
    };
    Problem::new(format!("the sandbox could not start: {said}"), next)
}
