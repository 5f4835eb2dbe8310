//! What this machine, or the container that we are in, has to give.

use std::fs;
use std::sync::LazyLock;

use super::cgroups;
use super::counters::kibibytes;
use crate::sandbox::limits::Machine;

/// For a system that does not tell.
const USUAL_MEMORY: u64 = 8 << 30;

pub fn machine() -> Machine {
    static FOUND: LazyLock<Machine> = LazyLock::new(|| {
        let installed = fs::read_to_string("/proc/meminfo").ok().and_then(|text| kibibytes(&text, "MemTotal:"));
        let installed = installed.unwrap_or(USUAL_MEMORY);
        Machine {
            memory: cgroups::own_memory_limit().map_or(installed, |limit| limit.min(installed)),
            processors: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
        }
    });
    *FOUND
}

/// Before Linux 5.14, `RLIMIT_NPROC` counts the user's processes outside a sandbox too.
pub fn counts_processes_by_namespace() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map_while(|number| number.parse().ok()).collect();
    version.as_slice() >= [5, 14].as_slice()
}
