//! One sandbox's cgroup in one hierarchy.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use super::leftovers;
use super::own::Version;
use crate::sandbox::limits::{Limit, Resource};
use crate::sandbox::linux::counters::number;

/// The processes are in this cgroup below the one with the limits, since a sandbox could mount and edit its own.
const INNER: &str = "job";
/// The kernel takes no higher limit, and has no more ids.
const MOST_PROCESSES: u64 = 1 << 22;

/// Dropping it removes it.
pub struct Cgroup {
    dir: PathBuf,
    version: Version,
    pub limits: Vec<Limit>,
    /// Its lock tells others that it is no leftover.
    in_use: File,
}

impl Cgroup {
    pub(super) fn make(dir: PathBuf, version: Version, limits: Vec<Limit>) -> io::Result<Self> {
        fs::create_dir(&dir)?;
        let cgroup = Self { in_use: File::open(&dir)?, dir, version, limits };
        cgroup.in_use.try_lock()?;
        for limit in &cgroup.limits {
            cgroup.set(*limit)?;
        }
        fs::create_dir(cgroup.dir.join(INNER))?;
        Ok(cgroup)
    }

    /// Swapping would let a runaway go on and slow the whole machine. Not every kernel has the files that forbid it.
    fn set(&self, Limit { resource, most }: Limit) -> io::Result<()> {
        match (resource, self.version) {
            (Resource::Memory, Version::One) => {
                let _ = self.write("memory.use_hierarchy", 1);
                self.write("memory.limit_in_bytes", most)?;
                let _ = self.write("memory.memsw.limit_in_bytes", most).or_else(|_| self.write("memory.swappiness", 0));
            }
            (Resource::Memory, Version::Two) => {
                self.write("memory.max", most)?;
                let _ = self.write("memory.swap.max", 0);
            }
            (Resource::Processes, _) => self.write("pids.max", most.min(MOST_PROCESSES))?,
            (Resource::TemporarySpace, _) => return Err(io::ErrorKind::Unsupported.into()),
        }
        Ok(())
    }

    pub fn take_in(&self, process: i32) -> io::Result<()> {
        self.write(&format!("{INNER}/cgroup.procs"), process)
    }

    /// The limit for which the kernel has killed or refused a process.
    pub fn reached(&self) -> Option<Limit> {
        self.limits.iter().copied().find(|limit| match (limit.resource, self.version) {
            // A kill is also counted when it is the whole machine that lacks memory.
            (Resource::Memory, Version::One) => {
                let peak = self.read("memory.max_usage_in_bytes").trim().parse().unwrap_or(u64::MAX);
                self.has_counted("memory.oom_control", "oom_kill") && peak >= limit.most / 10 * 9
            }
            (Resource::Memory, Version::Two) => self.has_counted("memory.events", "oom"),
            (Resource::Processes, _) => self.has_counted("pids.events", "max"),
            (Resource::TemporarySpace, _) => false,
        })
    }

    /// Kernels differ in which of the two cgroups counts it.
    fn has_counted(&self, file: &str, event: &str) -> bool {
        let files = [file.to_owned(), format!("{INNER}/{file}")];
        files.iter().any(|file| number(&self.read(file), event).is_some_and(|count| count > 0))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap_or_default()
    }

    fn write(&self, file: &str, value: impl ToString) -> io::Result<()> {
        File::options().write(true).open(self.dir.join(file))?.write_all(value.to_string().as_bytes())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // One that is still busy goes when this process ends.
        let _ = leftovers::remove(&self.dir);
    }
}
