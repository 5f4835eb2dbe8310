//! The sandbox that every agent, setup command and check runs in: its settings, and what can be asked of it.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::backend::Backend;
use super::explain::Circumstances;
use super::limits::{Limits, Means, Resource};
use super::network::Traffic;
use super::visibility::Mounts;
use super::{Capabilities, Job, Reach, SandboxDirs, caches, fingerprint, settings};
use crate::config::{self, Network};
use crate::model::{Hash, Service};
use crate::os::{Env, Vars, lock, real_path};
use crate::{Result, refuse};

#[derive(Clone)]
pub struct Sandbox {
    pub(super) backend: Backend,
    pub(super) env: Env,
    pub(super) settings: config::Sandbox,
    pub(super) limits: Limits,
    pub(super) install_hosts: Vec<String>,
    private: Vec<PathBuf>,
    /// The user's, for which a job's own stands in.
    checkout: Option<PathBuf>,
    /// Planned when first needed, since that looks through /etc and all of PATH.
    mounts: OnceLock<Arc<Mounts>>,
    latest: Arc<Mutex<Option<LatestJob>>>,
}

#[derive(Clone)]
struct LatestJob {
    reach: Reach,
    services: Vec<Service>,
    traffic: Traffic,
}

impl Sandbox {
    /// `private` is what to hide of the repository; `install_hosts` is what the target's own install has used.
    pub fn new(settings: &config::Sandbox, env: &Env, private: &[PathBuf], install_hosts: Vec<String>) -> Result<Self> {
        let backend = Backend::find(settings.kind, env)?;
        settings::validate(settings, env)?;
        Ok(Self {
            limits: backend.prepare_limits(settings),
            backend,
            env: env.clone(),
            settings: settings.clone(),
            install_hosts,
            private: private.to_vec(),
            checkout: None,
            mounts: OnceLock::new(),
            latest: Arc::default(),
        })
    }

    /// So that a job finds what it is shown by the same relative paths as from the user's `checkout`.
    pub fn standing_in_for(self, checkout: &Path) -> Self {
        Self { checkout: Some(checkout.to_owned()), ..self }
    }

    pub(super) fn mounts(&self) -> &Mounts {
        let subject = ("mounts", &self.private, &self.settings.read, &self.checkout, self.settings.kind);
        self.mounts.get_or_init(|| self.env.recently(subject, || Arc::new(self.plan_mounts())))
    }

    fn plan_mounts(&self) -> Mounts {
        let mut mounts = Mounts::plan(&self.env, &self.private, &self.settings.read);
        if let Some((checkout, work)) = self.checkout.as_ref().zip(self.backend.fixed_path(SandboxDirs::WORK)) {
            let as_written = self.settings.read.iter().map(|path| self.env.expand(path));
            let read: Vec<_> = as_written.flat_map(|path| [real_path(&path), path]).collect();
            mounts.link_neighbours(&read, checkout, &work);
        }
        mounts
    }

    pub fn is_confined(&self) -> bool {
        self.backend.is_confined()
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.settings.kind)
    }

    /// Where a program finds `part` of `dirs`.
    pub fn inside(&self, dirs: &SandboxDirs, part: &str) -> PathBuf {
        self.backend.fixed_path(part).unwrap_or_else(|| dirs.part(part))
    }

    /// Where a program finds its checkout.
    pub fn work_inside(&self, dirs: &SandboxDirs) -> PathBuf {
        self.backend.fixed_path(SandboxDirs::WORK).unwrap_or_else(|| dirs.work.clone())
    }

    /// Puts `layers` under all of `dirs`: as overlays where this machine has them, and otherwise as a copy.
    pub fn lay_under(&self, dirs: &mut SandboxDirs, layers: Vec<PathBuf>) -> Result<()> {
        if layers.is_empty() || !self.has_overlays(dirs) {
            return dirs.fill_from(&layers);
        }
        dirs.layers.splice(..0, layers);
        Ok(())
    }

    /// For `dirs` that outlast their sandboxes and `layers`, and whose checkout people open. That and the home get
    /// copies, while the package caches are shared.
    pub fn lay_into(&self, dirs: &SandboxDirs, layers: &[PathBuf], is_installed: bool) -> Result<()> {
        if layers.is_empty() {
            return Ok(());
        }
        dirs.fill_checkout_and_home_from(layers)?;
        if self.has_overlays(dirs) {
            return dirs.link_caches_of(layers);
        }
        dirs.make_caches()?;
        dirs.fill_caches_from(
            layers,
            caches::names().filter(|name| !is_installed || !caches::only_serves_installs(name)),
        )
    }

    /// Those that [`Self::lay_into`] has shared with `dirs`, by name.
    pub(super) fn linked_caches(&self, dirs: &SandboxDirs) -> Vec<(&'static str, PathBuf)> {
        let linked = dirs.part(SandboxDirs::LINKED_CACHES);
        if !(linked.exists() && self.has_overlays(dirs)) {
            return Vec::new();
        }
        caches::names().map(|name| (name, linked.join(name))).collect()
    }

    /// For `doctor`: each limit, and how this machine keeps it.
    pub fn describe_limits(&self) -> String {
        let mut is_any_measured = false;
        let parts = Resource::ALL.map(|resource| {
            match self.limits.on(resource).zip(self.backend.means(self.limits, resource)) {
                Some((limit, means)) => {
                    is_any_measured |= means == Means::Measuring && resource != Resource::TemporarySpace;
                    format!("{limit}, by {means}")
                }
                None => format!("no limit on {}", resource.setting()),
            }
        });
        let why =
            if is_any_measured { " (no cgroup can be made here, as one can in a login with systemd)" } else { "" };
        parts.join("; ") + why
    }

    pub fn has_overlays(&self, dirs: &SandboxDirs) -> bool {
        self.capabilities().overlays && self.backend.can_overlay(&dirs.dir, &[])
    }

    /// The user's caches, by name, if they can lie under those of a sandbox in `dir`.
    pub(super) fn users_caches(&self, dir: &Path) -> Vec<(&'static str, PathBuf)> {
        if !(self.settings.caches && self.capabilities().overlays) {
            return Vec::new();
        }
        let found = caches::of_user(&self.env, self.mounts());
        let lowers: Vec<_> = found.iter().map(|(_, lower)| lower.clone()).collect();
        if lowers.is_empty() || self.backend.can_overlay(dir, &lowers) { found } else { Vec::new() }
    }

    /// The packages that sandboxes in `dir` borrow from the user's caches. What was installed while one of them was
    /// there may not work once it has gone.
    pub fn borrowed_packages(&self, dir: &Path) -> BTreeSet<String> {
        caches::packages(&self.users_caches(dir))
    }

    pub(super) fn has_proxy(&self, reach: Reach) -> bool {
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

    /// The variables that the user has asked to pass.
    pub(super) fn users_vars(&self) -> Vars {
        self.env.pick(&self.settings.env.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Forgets the last job's traffic, and gives the record for the next one's.
    pub(super) fn record_traffic(&self, job: &Job) -> Traffic {
        let traffic = Traffic::default();
        *lock(&self.latest) =
            Some(LatestJob { reach: job.reach, services: job.services.clone(), traffic: traffic.clone() });
        traffic
    }

    /// What the proxy has refused the latest job so far, each once.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.latest).as_ref().map_or_else(Vec::new, |job| job.traffic.refusals_after(0))
    }

    /// The hosts that the latest job has reached only because it may reach any public one.
    pub fn unlisted_hosts_reached(&self) -> Vec<String> {
        lock(&self.latest).as_ref().map_or_else(Vec::new, |job| job.traffic.unlisted_hosts())
    }

    /// Changes with the settings, the limits that they come to, and the versions that the user's toolchains have.
    pub fn settings_id(&self) -> Hash {
        let toolchains = self.env.recently("toolchains", || fingerprint::of_toolchains(&self.env));
        Hash::of(format!("{:?} {:?} {:?} {toolchains}", self.settings, self.limits, self.users_vars()))
    }

    /// Changes with any program that a job would find on its PATH.
    pub fn programs_id(&self) -> Hash {
        self.env.recently(("programs", &self.private), || fingerprint::of_programs(&self.env, &self.private))
    }

    /// A sentence of advice, if the sandbox seems to be why the latest job that it ran failed with `output`.
    pub fn explain(&self, output: &str) -> Option<String> {
        if !self.is_confined() {
            return None;
        }
        let LatestJob { reach, services, traffic } = lock(&self.latest).clone()?;
        let circumstances = Circumstances {
            env: &self.env,
            mounts: self.mounts(),
            checkout: self.checkout.as_deref(),
            reach,
            has_proxy: self.has_proxy(reach),
            services: &services,
        };
        traffic.refusals_after(0).pop().or_else(|| circumstances.explain(output))
    }
}

#[test]
fn each_limit_is_described_with_what_keeps_it() {
    let settings = toml::from_str("memory = '1GiB'\nprocesses = 'unlimited'\ntmp = '2MiB'").unwrap();
    let described = Sandbox::new(&settings, &Env::capture(&[]).unwrap(), &[], Vec::new()).unwrap().describe_limits();
    let [memory, processes, tmp] = Vec::from_iter(described.split("; "))[..] else { panic!("{described}") };
    assert!(["1.00 GiB of memory, by a cgroup", "1.00 GiB of memory, by measuring"].contains(&memory), "{memory}");
    assert_eq!(processes, "no limit on processes");
    assert!(tmp.starts_with("2.00 MiB of temporary space, by "), "{tmp}");
    assert_eq!(tmp.contains("no cgroup"), memory.ends_with("measuring"));
}
