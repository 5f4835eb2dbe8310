//! The cgroups below which this process may make those of its sandboxes.

use std::fs;
use std::io::PipeWriter;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::unistd::{AccessFlags, access};

use super::group::Cgroup;
use super::own::{CONTROLLERS, OwnCgroup, Version};
use super::{leftovers, systemd};
use crate::os::Env;
use crate::sandbox::limits::{Limits, Resource};

/// Another process that clears away leftovers may take a new cgroup for one, before we have locked it.
const TRIES: usize = 3;

pub struct Parents {
    /// One for each hierarchy.
    parents: Vec<Parent>,
    /// Starts the names of this process's cgroups.
    name: String,
    made: AtomicU64,
    _cleaner: Option<PipeWriter>,
}

struct Parent {
    version: Version,
    dir: PathBuf,
    resources: Vec<Resource>,
}

impl Parents {
    pub fn of_this_process(env: &Env) -> &'static Self {
        static FOUND: OnceLock<Parents> = OnceLock::new();
        FOUND.get_or_init(|| Self::find(env))
    }

    fn find(env: &Env) -> Self {
        // Processes in different containers can have the same id.
        let id = format!("{}-{:08x}", std::process::id(), getrandom::u32().unwrap_or_default());
        let name = format!("{}{id}-", leftovers::PREFIX);
        let mut parents = usable(OwnCgroup::with);
        let dirs: Vec<_> = parents.iter().map(|parent| parent.dir.clone()).collect();
        let mut cleaner = None;
        if !dirs.is_empty() {
            dirs.iter().for_each(|dir| leftovers::remove_abandoned(dir));
            cleaner = leftovers::remove_after_our_end(&name, &dirs).ok();
        } else if let Some(OwnCgroup { version: version @ Version::Two, dir }) = OwnCgroup::with("memory")
            && let Some(scope) = systemd::move_to_own_scope(&dir, &format!("supervisor-{id}"), env)
        {
            parents = usable(|_| Some(OwnCgroup { version, dir: scope.clone() }));
        }
        Self { parents, name, made: AtomicU64::new(0), _cleaner: cleaner }
    }

    /// Those that keep any of `limits`. One that cannot be made is left out.
    pub fn make_cgroups(&self, limits: &Limits) -> Vec<Cgroup> {
        let make = |parent: &Parent| {
            let kept: Vec<_> = parent.resources.iter().filter_map(|resource| limits.on(*resource)).collect();
            let try_once = |_| {
                let name = format!("{}{}", self.name, self.made.fetch_add(1, Ordering::Relaxed));
                let made = Cgroup::make(parent.dir.join(name), parent.version, kept.clone());
                made.inspect_err(|error| tracing::debug!(%error, "no cgroup")).ok()
            };
            if kept.is_empty() { None } else { (0..TRIES).find_map(try_once) }
        };
        self.parents.iter().filter_map(make).collect()
    }
}

fn usable(cgroup_with: impl Fn(&str) -> Option<OwnCgroup>) -> Vec<Parent> {
    let mut parents: Vec<Parent> = Vec::new();
    for (resource, controller) in CONTROLLERS {
        let Some(OwnCgroup { version, dir }) = cgroup_with(controller) else { continue };
        if access(&dir, AccessFlags::W_OK).is_err() || version == Version::Two && !hands_down(&dir, controller) {
            continue;
        }
        match parents.iter_mut().find(|parent| parent.dir == dir) {
            Some(parent) => parent.resources.push(resource),
            None => parents.push(Parent { version, dir, resources: vec![resource] }),
        }
    }
    parents
}

fn hands_down(cgroup: &Path, controller: &str) -> bool {
    let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
    enabled.split_whitespace().any(|name| name == controller)
}
