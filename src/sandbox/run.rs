//! Running a job: working out its variables, credentials and network, and handing it to the back end.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use super::caches::CachePlaces;
use super::launch::Launch;
use super::linux::cannot_start;
use super::network::{Endpoint, Gateway, Routes, Rules, Traffic};
use super::registries::{Places, Registries};
use super::relay::Relay;
use super::{Exit, Io, Job, Output, Party, Reach, Sandbox, SandboxDirs, Watch, caches, services};
use crate::config::{Credentials, Network};
use crate::os::{self, BASIC_VARS, PROXY_VARS, Stop, Vars};
use crate::{Context, Result};

impl Sandbox {
    /// Runs `job` to its end, or until `on_output` breaks. Nothing that it started is alive when this returns.
    pub fn run(
        &self,
        dirs: &SandboxDirs,
        mut job: Job,
        watch: Watch,
        mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<Exit> {
        // How a program fares on a full disk says nothing of the work. The user may be there to free space.
        let watched_disk = (job.party != Party::User).then_some(dirs.work.as_path());
        if let Some(dir) = watched_disk {
            os::check_space(dir)?;
        }
        for part in [SandboxDirs::HOME, SandboxDirs::GIT, SandboxDirs::FILES] {
            fs::create_dir_all(dirs.part(part)).cannot(format_args!("make {}", dirs.part(part).display()))?;
        }

        let shares_network = self.shares_network(job.reach);
        // The settings can hold credentials, so on the host they last only as long as the job.
        let host_settings = if self.capabilities().fixed_paths { None } else { Some(tempfile::tempdir()?) };
        let settings = match &host_settings {
            Some(dir) => dir.path().to_owned(),
            None => self.inside(dirs, SandboxDirs::SETTINGS),
        };
        let in_use = caches::in_use(dirs, &self.users_caches(&dirs.dir), &self.linked_caches(dirs), job.reach);
        let caches = CachePlaces {
            in_use: &in_use,
            dir: self.inside(dirs, SandboxDirs::CACHES),
            home: self.inside(dirs, SandboxDirs::HOME),
        };
        let places = Places { settings: &settings, caches: &caches, work: &self.work_inside(dirs) };
        let registries = Registries::read(&self.env, places, &self.credentials_for(&job), shares_network);
        for (path, content) in &registries.home_files {
            // A program that has spoilt its home only loses these.
            let _ = dirs.refresh(SandboxDirs::HOME, path, content);
        }

        let traffic = self.record_traffic(&job);
        let mut vars = self.vars_for(&job, &registries, &caches);
        let gateway = self.gateway_for(&mut job, &registries, &traffic);
        if let Some(gateway) = &gateway {
            gateway.add_vars(&mut vars);
        }
        let launch = Launch {
            dirs,
            job,
            vars,
            mounts: self.mounts(),
            registries: &registries,
            caches: &in_use,
            limits: self.limits,
            shares_network,
            gateway,
        };
        // Not the arguments, which can hold a prompt or a key.
        tracing::debug!(
            kind = %self.settings.kind,
            program = %launch.job.program.display(),
            work = %dirs.work.display(),
            reach = ?launch.job.reach,
            "sandbox starts"
        );
        let started = Instant::now();
        let mut relay = Relay::new(&mut on_output, &registries, traffic, watched_disk, self.limits);
        let result = self.backend.run(launch, &watch, &mut |output| {
            if matches!(output, Output::Tick) {
                self.env.drop_expired_answers();
            }
            relay.pass_on(output)
        });
        let result = relay.finish(result);
        tracing::debug!(
            work = %dirs.work.display(),
            duration = ?started.elapsed(),
            exit = ?result.as_ref().map_err(|problem| problem.kind),
            "sandbox ended"
        );
        result
    }

    /// Proves that the sandbox works on this machine, by using it in the empty directory `scratch`.
    pub fn probe(&self, scratch: &Path) -> Result<()> {
        let dirs = SandboxDirs::within(scratch);
        fs::create_dir_all(&dirs.work)?;
        let watch = Watch { timeout: std::time::Duration::from_secs(60), silence: None, stop: &Stop::new()? };
        match self.run(&dirs, Job::shell("true", Io::Captured), watch, |_| Ok(ControlFlow::Continue(())))? {
            Exit::Code(0) => Ok(()),
            exit => Err(cannot_start(format!("`true` {exit}").as_bytes())),
        }
    }

    fn shares_network(&self, reach: Reach) -> bool {
        !self.capabilities().private_loopback || (reach != Reach::Nothing && !self.has_proxy(reach))
    }

    fn gateway_for(&self, job: &mut Job, registries: &Registries, traffic: &Traffic) -> Option<Gateway> {
        if !self.has_proxy(job.reach) {
            let ports = services::ports(&job.services);
            let is_needed = !ports.is_empty() && !self.shares_network(job.reach);
            return is_needed.then(|| Gateway::only_to(ports, traffic.clone()));
        }
        let rules = self.rules_for(job, registries);
        let routes = Routes::new(rules, &self.env.pick(PROXY_VARS), registries.found.proxy.as_deref());
        Some(Gateway::new(routes, std::mem::take(&mut job.published), traffic.clone()))
    }

    fn rules_for(&self, job: &Job, registries: &Registries) -> Rules {
        Rules {
            named: job
                .endpoints
                .iter()
                .filter_map(|url| Endpoint::of_url(url))
                .chain(endpoints(&self.settings.hosts))
                .chain(services::ports(&job.services))
                .collect(),
            mirrors: registries.found.mirrors.clone(),
            needless: job.needless.iter().filter_map(|url| Endpoint::of_url(url)).collect(),
            public: [endpoints(&self.install_hosts), endpoints(&self.credentials_for(job).hosts)].concat(),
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

    fn vars_for(&self, job: &Job, registries: &Registries, caches: &CachePlaces) -> Vars {
        let mut vars = self.env.pick(BASIC_VARS);
        let home = &caches.home;
        vars.insert("TERM".to_owned(), "xterm-256color".to_owned());
        vars.insert("USER".to_owned(), "sandbox".to_owned());
        vars.extend(self.mounts().vars.clone());
        // Where `cargo install`, `pip install --user` and `uv tool install` put programs.
        vars.entry("PATH".to_owned()).or_default().push_str(&format!(":{}/.local/bin", home.display()));
        vars.extend(registries.vars.clone());
        vars.extend(self.users_vars());
        if job.reach != Reach::Nothing && !self.has_proxy(job.reach) {
            vars.extend(self.env.pick(PROXY_VARS));
        }
        vars.extend(services::vars(&job.services));
        caches::add_vars(&mut vars, caches);
        vars.insert("HOME".to_owned(), home.to_string_lossy().into_owned());
        vars
    }
}

fn endpoints(hosts: &[String]) -> Vec<Endpoint> {
    hosts.iter().filter_map(|host| Endpoint::of_setting(host)).flatten().collect()
}
