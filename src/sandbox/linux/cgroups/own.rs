//! The cgroups that this process is in.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::limits::Resource;

pub const CONTROLLERS: [(Resource, &str); 2] = [(Resource::Memory, "memory"), (Resource::Processes, "pids")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq)]
pub struct OwnCgroup {
    pub version: Version,
    pub dir: PathBuf,
}

impl OwnCgroup {
    /// In the hierarchy that has `controller`.
    pub fn with(controller: &str) -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let mounts = fs::read("/proc/self/mountinfo").ok()?;
        Self::among(&memberships, &String::from_utf8_lossy(&mounts), controller)
    }

    fn among(memberships: &str, mounts: &str, controller: &str) -> Option<Self> {
        let is_in = |list: &str| list.split(',').any(|name| name == controller);
        let mut memberships = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (version, path) = match memberships.clone().find(|(controllers, _)| is_in(controllers)) {
            Some((_, path)) => (Version::One, path),
            None => (Version::Two, memberships.find(|(controllers, _)| controllers.is_empty())?.1),
        };
        // So is written one that lies outside our cgroup namespace.
        if path.split('/').any(|part| part == "..") {
            return None;
        }
        mounts.lines().find_map(|line| {
            let (mount, file_system) = line.split_once(" - ")?;
            let is_its = match (version, &Vec::from_iter(file_system.split(' '))[..]) {
                (Version::One, ["cgroup", _, options]) => is_in(options),
                (Version::Two, ["cgroup2", ..]) => true,
                _ => false,
            };
            let [_, _, _, root, place, ..] = Vec::from_iter(mount.split(' '))[..] else { return None };
            let below = Path::new(path).strip_prefix(root).ok().filter(|_| is_its)?;
            Some(Self { version, dir: Path::new(place).join(below).components().collect() })
        })
    }
}

pub fn memory_limit_of(dir: &Path) -> Option<u64> {
    let read = |name| fs::read_to_string(dir.join(name)).ok()?.trim().parse().ok();
    read("memory.max").or_else(|| read("memory.limit_in_bytes"))
}

/// The lowest that binds this process.
pub fn own_memory_limit() -> Option<u64> {
    OwnCgroup::with("memory")?.dir.ancestors().filter_map(memory_limit_of).min()
}

#[test]
fn our_cgroup_is_found_where_its_hierarchy_is_mounted() {
    let mounts = "30 1 0:1 / /c/unified rw - cgroup2 cgroup2 rw\n\
                  31 1 0:2 /box /c/memory rw shared:4 - cgroup cgroup rw,memory\n\
                  32 1 0:3 / /c/cpu,pids rw - cgroup cgroup rw,cpu,pids\n";
    for (memberships, controller, expected) in [
        ("0::/user.slice/a.scope", "memory", Some((Version::Two, "/c/unified/user.slice/a.scope"))),
        ("2:memory:/box/job\n0::/", "memory", Some((Version::One, "/c/memory/job"))),
        ("2:memory:/box\n3:cpu,pids:/\n0::/", "pids", Some((Version::One, "/c/cpu,pids"))),
        ("2:memory:/elsewhere\n0::/", "memory", None),
        ("0::/../outside", "memory", None),
    ] {
        let expected = expected.map(|(version, dir)| OwnCgroup { version, dir: dir.into() });
        assert_eq!(OwnCgroup::among(memberships, mounts, controller), expected, "{memberships}");
    }
}
