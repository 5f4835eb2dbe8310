//! The sandbox that every agent, setup command and check runs in.

use std::ffi::OsString;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::ControlFlow;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use command_fds::CommandFdExt;
use rustix::process::{getgid, getuid};

use super::child::{self, Confinement};
use super::mounts::Mounts;
use super::network::{Endpoint, Gateway, Refusals, Routes};
use super::{Env, Exit, Io, Job, Output, Reach, Room, Stop, Vars, Watch, env, layers};
use crate::config::Network;
use crate::model::SandboxKind;
use crate::{Context, Problem, Result, refuse, text};

const INSIDE: &str = "/sandbox";

/// What every sandbox has for itself, in place of the host's.
const OWN: [&str; 5] = [INSIDE, "/dev", "/proc", "/tmp", "/var/tmp"];

/// Root appears as this user inside, since many tools refuse root or expect its powers.
const STAND_IN_FOR_ROOT: u32 = 1000;

#[derive(Clone)]
pub struct Sandbox {
    /// Absent when the user has turned the sandbox off.
    bwrap: Option<PathBuf>,
    mounts: Mounts,
    vars: Vars,
    proxies: Vars,
    network: Network,
    hosts: Vec<Endpoint>,
}

impl Sandbox {
    /// `private` is what to hide of the repository; `borrowed` is the object directories that it borrows from.
    pub fn new(
        settings: &crate::config::Sandbox,
        env: &Env,
        private: &[PathBuf],
        borrowed: &[PathBuf],
    ) -> Result<Self> {
        let bwrap = env.find_program("bwrap").filter(|_| settings.kind == SandboxKind::Bubblewrap);
        if bwrap.is_none() && settings.kind == SandboxKind::Bubblewrap {
            refuse!(
                "bubblewrap is not installed, and nothing runs without the sandbox",
                "Install it: `sudo apt install bubblewrap`, or `dnf` or `pacman` likewise."
            );
        }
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
        let mut mounts = Mounts::plan(env, private, &settings.read);
        borrowed.iter().for_each(|objects| _ = mounts.show_anyway(objects));
        let mut vars = env.pick(env::BASIC);
        vars.extend([("TERM", "xterm-256color"), ("USER", "sandbox")].map(|(k, v)| (k.to_owned(), v.to_owned())));
        vars.extend(mounts.vars.clone());
        vars.extend(env.pick(&settings.env.iter().map(String::as_str).collect::<Vec<_>>()));
        Ok(Self { bwrap, mounts, vars, proxies: env.pick(env::PROXIES), network: settings.network, hosts })
    }

    pub fn is_confined(&self) -> bool {
        self.bwrap.is_some()
    }

    /// Where a program in `room` finds `part` of it.
    pub fn inside(&self, room: &Room, part: &str) -> PathBuf {
        if self.is_confined() { Path::new(INSIDE).join(part) } else { room.part(part) }
    }

    /// Where a program in `room` finds its checkout.
    pub fn work_inside(&self, room: &Room) -> PathBuf {
        if self.is_confined() { Path::new(INSIDE).join(Room::WORK) } else { room.work.clone() }
    }

    /// Puts `layers` under a room that has none: as overlays where this machine has them, and otherwise as a copy.
    pub fn lay_under(&self, room: &mut Room, layers: Vec<PathBuf>) -> Result<()> {
        if layers.is_empty() || !self.has_overlays(room) {
            return room.fill_from(&layers);
        }
        room.layers = layers;
        Ok(())
    }

    pub fn has_overlays(&self, room: &Room) -> bool {
        self.bwrap.as_ref().is_some_and(|bwrap| layers::can_overlay(bwrap, &room.dir))
    }

    fn has_proxy(&self, reach: Reach) -> bool {
        self.is_confined() && reach == Reach::Outside && self.network == Network::Proxy
    }

    /// Takes the host's `port`, to lead to the same port of a job. Nothing is needed where the two share a network.
    pub fn publish(&self, port: u16) -> Result<Option<TcpListener>> {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(listener) => Ok(self.has_proxy(Reach::Outside).then_some(listener)),
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                refuse!("port {port} is in use on this machine", "Stop what listens there, or choose another port.")
            }
            Err(error) => refuse!("cannot listen on port {port}: {error}", "Choose another port, above 1023."),
        }
    }

    /// Runs `job` to its end, or until `on_output` breaks. Nothing that it started is alive when this returns.
    pub fn run(
        &self,
        room: &Room,
        mut job: Job,
        watch: Watch,
        mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<Exit> {
        for part in [Room::HOME, Room::GIT, Room::FILES] {
            fs::create_dir_all(room.part(part)).cannot(format_args!("make {}", room.part(part).display()))?;
        }
        let refusals = Refusals::default();
        let gateway = self.has_proxy(job.reach).then(|| {
            let named = job.endpoints.iter().filter_map(|url| Endpoint::of_url(url)).chain(self.hosts.clone());
            let routes = Routes::new(named.collect(), &[], &self.proxies, None);
            Gateway::new(routes, std::mem::take(&mut job.published), refusals.clone())
        });
        let shares_network = job.reach != Reach::Nothing && gateway.is_none();
        let proxies = if shares_network { Some(self.proxies.clone()) } else { gateway.as_ref().map(Gateway::vars) };
        let (mut command, confinement) = match &self.bwrap {
            None => (Command::new(&job.program), None),
            Some(bwrap) => {
                let (status, status_writer) = std::io::pipe()?;
                let mut command = Command::new(bwrap);
                command.args(["--json-status-fd", &status_writer.as_raw_fd().to_string()]);
                let (held, hold) = std::io::pipe()?;
                command.args(["--block-fd", &held.as_raw_fd().to_string()]);
                command.args(self.arguments(room, &job, shares_network)?).arg("--").arg(&job.program);
                command.preserved_fds(vec![status_writer.into(), held.into()]);
                (command, Some(Confinement { status, shares_network, gateway: gateway.map(|it| (it, hold)) }))
            }
        };
        command.args(&job.args).current_dir(&room.work).env_clear().envs(&self.vars);
        command.envs(proxies.unwrap_or_default());
        command.env("HOME", self.inside(room, Room::HOME)).envs(&job.vars);
        let mut told = 0;
        let mut tell = |on_output: &mut dyn FnMut(Output) -> Result<ControlFlow<()>>| {
            refusals.after(told).into_iter().try_for_each(|refusal| {
                told += 1;
                on_output(Output::Other(format!("{refusal}\n").as_bytes())).map(drop)
            })
        };
        let exit = child::run(command, job.io, confinement, watch, |output| {
            tell(&mut on_output).and_then(|()| on_output(output))
        })?;
        tell(&mut on_output).map(|()| exit)
    }

    fn arguments(&self, room: &Room, job: &Job, shares_network: bool) -> Result<Vec<OsString>> {
        let or_stand_in = |id: u32| if id == 0 { STAND_IN_FOR_ROOT } else { id };
        let (uid, gid) = (or_stand_in(getuid().as_raw()), or_stand_in(getgid().as_raw()));
        let network = if shares_network { "--share-net" } else { "" };
        let flags = format!(
            "--unshare-all --unshare-user {network} --uid {uid} --gid {gid} --cap-drop ALL --die-with-parent \
             --dev /dev --proc /proc --tmpfs /tmp --tmpfs /var/tmp"
        );
        let mut arguments: Vec<OsString> = flags.split_whitespace().map(Into::into).collect();

        let mut mounts = self.mounts.clone();
        job.installation.iter().for_each(|path| _ = mounts.show_anyway(path));
        arguments.extend(mounts.arguments());

        let work = self.work_inside(room);
        for (part, own) in [(Room::WORK, room.work.clone()), (Room::HOME, room.part(Room::HOME))] {
            let lowers: Vec<_> = room.layers.iter().map(|layer| layer.join(part)).collect();
            arguments.extend(layers::mount(room, &lowers, &own, &self.inside(room, part))?);
        }
        let mut bind = |flag: &str, from: PathBuf, to: PathBuf| arguments.extend([flag.into(), from.into(), to.into()]);
        for (flag, part) in [("--bind", Room::GIT), ("--ro-bind-try", Room::OBJECTS), ("--ro-bind", Room::FILES)] {
            bind(flag, room.part(part), self.inside(room, part));
        }
        let home = self.inside(room, Room::HOME);
        let passwd = format!("root:x:0:0::/root:/bin/sh\nsandbox:x:{uid}:{gid}::{}:/bin/bash\n", home.display());
        for (name, content, place) in [
            ("git-pointer", format!("gitdir: {}\n", self.inside(room, Room::GIT).display()), work.join(".git")),
            ("passwd", passwd, env::real(Path::new("/etc/passwd"))),
            ("group", format!("root:x:0:\nsandbox:x:{gid}:\n"), env::real(Path::new("/etc/group"))),
        ] {
            fs::write(room.part(name), content)?;
            bind("--ro-bind", room.part(name), place);
        }
        for dir in job.covered.iter().filter(|dir| room.work.join(dir).is_dir()) {
            arguments.extend(["--tmpfs".into(), work.join(dir).into(), "--remount-ro".into(), work.join(dir).into()]);
        }
        arguments.extend(["--remount-ro".into(), "/".into(), "--chdir".into(), work.into()]);
        Ok(arguments)
    }

    /// Proves that the sandbox works on this machine, by using it in the empty directory `scratch`.
    pub fn probe(&self, scratch: &Path) -> Result<()> {
        let room = Room::within(scratch);
        fs::create_dir_all(&room.work)?;
        let watch = Watch { timeout: std::time::Duration::from_secs(60), silence: None, stop: &Stop::new()? };
        match self.run(&room, Job::shell("true", Io::Captured), watch, |_| Ok(ControlFlow::Continue(())))? {
            Exit::Code(0) => Ok(()),
            exit => Err(cannot_start(format!("`true` {exit}").as_bytes())),
        }
    }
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
