//! The sandbox that every agent, setup command and check runs in.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::backend::Backend;
use super::bubblewrap::{Bubblewrap, INSIDE};
use super::child::{self, Confinement};
use super::explain::Scene;
use super::network::{Endpoint, Gateway, Routes, Rules, Traffic};
use super::registries::{Places, Registries};
use super::visibility::Mounts;
use super::{Capabilities, Exit, Io, Job, Output, Party, Reach, SandboxDirs, Watch, caches, fingerprint, overlay};
use crate::config::{self, Credentials, Network};
use crate::model::Hash;
use crate::os::{Env, Stop, Vars, disk, env};
use crate::{Context, Problem, Result, refuse, text};

/// What every sandbox has for itself, in place of the host's.
pub(super) const OWN: [&str; 5] = [INSIDE, "/dev", "/proc", "/tmp", "/var/tmp"];

#[derive(Clone)]
pub struct Sandbox {
    backend: Backend,
    private: Vec<PathBuf>,
    /// Planned when first needed, since that looks through /etc and all of PATH.
    mounts: OnceLock<Mounts>,
    env: Env,
    settings: config::Sandbox,
    hosts: Vec<Endpoint>,
    install_hosts: Vec<Endpoint>,
    /// What the latest job could reach, and what came of its connections.
    latest: Arc<Mutex<Option<(Reach, Traffic)>>>,
}

impl Sandbox {
    /// `private` is what to hide of the repository; `install_hosts` is what the target's own install has used.
    pub fn new(settings: &config::Sandbox, env: &Env, private: &[PathBuf], install_hosts: Vec<String>) -> Result<Self> {
        let backend = Backend::find(settings.kind, env)?;
        for path in &settings.read {
            if !env.expand(path).is_absolute() {
                refuse!("`sandbox.read` has the relative path `{path}`", "Start it with `/` or `~/`.");
            }
            if OWN.iter().any(|own| Path::new(own).starts_with(env::real(&env.expand(path)))) {
                refuse!(
                    "`sandbox.read` has `{path}`, which would cover a directory of the sandbox's own",
                    "Name only the directories within it that are needed."
                );
            }
        }
        let mut hosts = Vec::new();
        for host in &settings.hosts {
            let Some(endpoints) = Endpoint::of_setting(host) else {
                refuse!(
                    "`sandbox.hosts` has `{host}`, which is not a host with or without a port",
                    "Write it like `nexus.example.com:8443`, `*.example.com` or `[::1]:5432`."
                );
            };
            hosts.extend(endpoints);
        }
        if let Some(host) = settings.credentials.hosts.iter().find(|host| Endpoint::of_setting(host).is_none()) {
            refuse!(
                "`sandbox.credentials.hosts` has `{host}`, which is not a host",
                "Write it like `npm.example.com`."
            );
        }
        Ok(Self {
            backend,
            private: private.to_vec(),
            mounts: OnceLock::new(),
            env: env.clone(),
            settings: settings.clone(),
            hosts,
            install_hosts: endpoints(&install_hosts),
            latest: Arc::default(),
        })
    }

    fn mounts(&self) -> &Mounts {
        self.mounts.get_or_init(|| Mounts::plan(&self.env, &self.private, &self.settings.read))
    }

    pub fn is_confined(&self) -> bool {
        match self.backend {
            Backend::Bubblewrap(_) => true,
            Backend::Unconfined => false,
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.settings.kind)
    }

    /// Where a program in `room` finds `part` of it.
    pub fn inside(&self, room: &SandboxDirs, part: &str) -> PathBuf {
        if self.capabilities().fixed_paths { Path::new(INSIDE).join(part) } else { room.part(part) }
    }

    /// Where a program in `room` finds its checkout.
    pub fn work_inside(&self, room: &SandboxDirs) -> PathBuf {
        if self.capabilities().fixed_paths { Path::new(INSIDE).join(SandboxDirs::WORK) } else { room.work.clone() }
    }

    /// Puts `layers` under all that a room has: as overlays where this machine has them, and otherwise as a copy.
    pub fn lay_under(&self, room: &mut SandboxDirs, layers: Vec<PathBuf>) -> Result<()> {
        if layers.is_empty() || !self.has_overlays(room) {
            return room.fill_from(&layers);
        }
        room.layers.splice(..0, layers);
        Ok(())
    }

    pub fn has_overlays(&self, room: &SandboxDirs) -> bool {
        match &self.backend {
            Backend::Bubblewrap(bwrap) => overlay::can_overlay(bwrap, &room.dir, &[]),
            Backend::Unconfined => false,
        }
    }

    fn users_caches(&self, dir: &Path) -> Vec<(&'static str, PathBuf)> {
        match &self.backend {
            Backend::Bubblewrap(bwrap) if self.settings.caches => caches::of_user(bwrap, &self.env, self.mounts(), dir),
            Backend::Bubblewrap(_) | Backend::Unconfined => Vec::new(),
        }
    }

    /// The packages that rooms in `dir` borrow from the user's caches. What was installed while one of them was
    /// there may not work once it has gone.
    pub fn borrowed_packages(&self, dir: &Path) -> BTreeSet<String> {
        caches::packages(&self.users_caches(dir))
    }

    fn has_proxy(&self, reach: Reach) -> bool {
        self.capabilities().private_loopback && reach.is_by_proxy() && self.settings.network != Network::Host
    }

    /// Takes the host's `port`, to lead to the same port of a job. Nothing is needed where the two share a network.
    pub fn publish(&self, port: u16) -> Result<Option<TcpListener>> {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(listener) => Ok(self.has_proxy(Reach::Listed).then_some(listener)),
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                refuse!("port {port} is in use on this machine", "Stop what listens there, or choose another port.")
            }
            Err(error) => refuse!("cannot listen on port {port}: {error}", "Choose another port, above 1023."),
        }
    }

    /// Runs `job` to its end, or until `on_output` breaks. Nothing that it started is alive when this returns.
    pub fn run(
        &self,
        room: &SandboxDirs,
        mut job: Job,
        watch: Watch,
        mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<Exit> {
        // How a program fares on a full disk says nothing of the work. The user may be there to make room.
        let minds_space = job.party != Party::User;
        let check_space = || if minds_space { disk::check_space(&room.work) } else { Ok(()) };
        check_space()?;
        for part in [SandboxDirs::HOME, SandboxDirs::GIT, SandboxDirs::FILES] {
            fs::create_dir_all(room.part(part)).cannot(format_args!("make {}", room.part(part).display()))?;
        }
        let shares_network =
            !self.capabilities().private_loopback || (job.reach != Reach::Nothing && !self.has_proxy(job.reach));
        let unconfined_settings = (!self.is_confined()).then(tempfile::tempdir).transpose()?;
        let places = Places {
            settings: &unconfined_settings.as_ref().map_or(self.inside(room, "settings"), |it| it.path().to_owned()),
            caches: &self.inside(room, SandboxDirs::CACHES),
            work: &self.work_inside(room),
        };
        let registries = Registries::read(&self.env, places, &self.credentials_for(&job), shares_network);
        for (path, content) in &registries.home_files {
            // A program that has spoilt its home only loses these.
            let _ = room.refresh(SandboxDirs::HOME, path, content);
        }

        let traffic = Traffic::default();
        let mut vars = self.vars_for(room, &job, &registries);
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some((job.reach, traffic.clone()));
        let gateway = self.has_proxy(job.reach).then(|| {
            let routes = Routes::new(
                self.rules_for(&job, &registries),
                &self.env.pick(env::PROXIES),
                registries.found.proxy.as_deref(),
            );
            Gateway::new(routes, std::mem::take(&mut job.published), traffic.clone())
        });
        vars.extend(gateway.iter().flat_map(Gateway::vars));

        let (mut command, confinement, _lease) = match &self.backend {
            Backend::Unconfined => {
                for (path, content) in &registries.files {
                    fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, content))?;
                }
                (Command::new(&job.program), None, None)
            }
            Backend::Bubblewrap(program) => {
                let mut mounts = self.mounts().clone();
                job.installation.iter().for_each(|path| _ = mounts.show_anyway(path));
                registries.found.paths.iter().for_each(|path| _ = mounts.show_narrow(path));
                let users = self.users_caches(&room.dir);
                let (caches, lease) = caches::mount(room, &users, &self.inside(room, SandboxDirs::CACHES))?;
                let ((status, status_writer), (held, hold)) = (std::io::pipe()?, std::io::pipe()?);
                let mut bwrap = Bubblewrap::new(program, &mounts, room, shares_network)?;
                bwrap.add(caches);
                bwrap.add_settings(room, &registries, &mounts)?;
                bwrap.hand("--json-status-fd", status_writer);
                bwrap.hand("--block-fd", held);
                let confinement = Confinement { status, shares_network, gateway: gateway.map(|it| (it, hold)) };
                (bwrap.finish(room, &job), Some(confinement), lease)
            }
        };
        command.args(&job.args).current_dir(&room.work).env_clear().envs(vars).envs(&job.vars);

        let (mut told, mut ran_out) = (0, false);
        let mut pass_on = |output: Output| {
            for refusal in traffic.refusals_after(told) {
                told += 1;
                let _ = on_output(Output::Other(format!("{refusal}\n").as_bytes()))?;
            }
            if let Output::Stdout(lines) | Output::Other(lines) = output {
                ran_out |= minds_space && disk::ran_out(&room.work, lines);
            }
            match output {
                Output::Stdout(lines) => on_output(Output::Stdout(&registries.redacted(lines))),
                Output::Other(lines) => on_output(Output::Other(&registries.redacted(lines))),
                Output::Unfinished { is_stdout, end } => {
                    on_output(Output::Unfinished { is_stdout, end: &registries.redacted(end) })
                }
                Output::Tick => check_space().and_then(|()| on_output(Output::Tick)),
            }
        };
        let exit = child::run(command, job.io, confinement, watch, &mut pass_on);
        let exit = check_space().and(exit)?;
        if !traffic.refusals_after(0).is_empty() {
            let _ = pass_on(Output::Tick)?;
        }
        if ran_out && exit != Exit::Code(0) { Err(disk::full(&room.work)) } else { Ok(exit) }
    }

    fn rules_for(&self, job: &Job, registries: &Registries) -> Rules {
        Rules {
            named: job.endpoints.iter().filter_map(|url| Endpoint::of_url(url)).chain(self.hosts.clone()).collect(),
            mirrors: registries.found.mirrors.clone(),
            needless: job.needless.iter().filter_map(|url| Endpoint::of_url(url)).collect(),
            public: [self.install_hosts.clone(), endpoints(&self.credentials_for(job).hosts)].concat(),
            allows_all_public: job.reach == Reach::Public || self.settings.network == Network::Public,
        }
    }

    fn credentials_for(&self, job: &Job) -> Credentials {
        let credentials = &self.settings.credentials;
        let is_granted = match &job.party {
            Party::Project => true,
            Party::User => credentials.shell,
            Party::Agent(role) => credentials.roles.contains(role),
        };
        if is_granted && job.reach.is_by_proxy() { credentials.clone() } else { Credentials::default() }
    }

    fn vars_for(&self, room: &SandboxDirs, job: &Job, registries: &Registries) -> Vars {
        let (mut vars, home) = (self.env.pick(env::BASIC), self.inside(room, SandboxDirs::HOME));
        vars.extend([("TERM", "xterm-256color"), ("USER", "sandbox")].map(|(k, v)| (k.to_owned(), v.to_owned())));
        vars.extend(self.mounts().vars.clone());
        // Where `cargo install`, `pip install --user` and `uv tool install` put programs.
        vars.entry("PATH".to_owned()).or_default().push_str(&format!(":{}/.local/bin", home.display()));
        vars.extend(registries.vars.clone());
        vars.extend(self.env.pick(&self.settings.env.iter().map(String::as_str).collect::<Vec<_>>()));
        if job.reach != Reach::Nothing && !self.has_proxy(job.reach) {
            vars.extend(self.env.pick(env::PROXIES));
        }
        vars.extend(caches::vars(&self.inside(room, SandboxDirs::CACHES), &home));
        vars.insert("HOME".to_owned(), home.to_string_lossy().into_owned());
        vars
    }

    /// What the proxy has refused the latest job so far, each once.
    pub fn refusals(&self) -> Vec<String> {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.iter().flat_map(|(_, traffic)| traffic.refusals_after(0)).collect()
    }

    /// The hosts that the latest job has reached only because it may reach any public one.
    pub fn unlisted_hosts_reached(&self) -> Vec<String> {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.iter().flat_map(|(_, traffic)| traffic.unlisted_hosts()).collect()
    }

    /// Changes with the settings, and with the versions that the user's toolchains have.
    pub fn settings_id(&self) -> Hash {
        let variables = self.env.pick(&self.settings.env.iter().map(String::as_str).collect::<Vec<_>>());
        Hash::of(format!("{:?} {variables:?} {}", self.settings, fingerprint::of_toolchains(&self.env)))
    }

    /// Changes with any program that a job would find on its PATH.
    pub fn programs_id(&self) -> Hash {
        fingerprint::of_programs(&self.env, &self.private)
    }

    /// A sentence of advice, if the sandbox seems to be why the latest job that it ran failed with `output`.
    pub fn explain(&self, output: &str) -> Option<String> {
        let (reach, traffic) = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        let scene = Scene { env: &self.env, mounts: self.mounts(), reach, has_proxy: self.has_proxy(reach) };
        traffic.refusals_after(0).pop().or_else(|| scene.explain(output)).filter(|_| self.is_confined())
    }

    /// Proves that the sandbox works on this machine, by using it in the empty directory `scratch`.
    pub fn probe(&self, scratch: &Path) -> Result<()> {
        let room = SandboxDirs::within(scratch);
        fs::create_dir_all(&room.work)?;
        let watch = Watch { timeout: std::time::Duration::from_secs(60), silence: None, stop: &Stop::new()? };
        match self.run(&room, Job::shell("true", Io::Captured), watch, |_| Ok(ControlFlow::Continue(())))? {
            Exit::Code(0) => Ok(()),
            exit => Err(cannot_start(format!("`true` {exit}").as_bytes())),
        }
    }
}

fn endpoints(hosts: &[String]) -> Vec<Endpoint> {
    hosts.iter().filter_map(|host| Endpoint::of_setting(host)).flatten().collect()
}

pub(super) fn cannot_start(said: &[u8]) -> Problem {
    let said = text::inline(&text::printed(said));
    let next = if said.contains("execvp") {
        "Check that the program and its interpreter exist, and add any directory that they need to `sandbox.read`."
    } else {
        "Bubblewrap needs user namespaces. On Ubuntu 24.04, install `apparmor-profiles` and load its\n\
         `bwrap-userns-restrict`; in a container, allow them or run on the host. To do without a sandbox,\n\
         set `kind = \"none\"` under [sandbox] in your config.toml; all evidence will say so."
    };
    Problem::new(format!("the sandbox could not start: {said}"), next)
}
