//! How much of the machine one sandbox may take, and the words for going over that.

use std::fmt;

use indicatif::HumanBytes;

use crate::{Problem, config};

/// What common programs say when they are refused a process or a thread.
const NO_PROCESS: [&str; 6] = [
    "Cannot fork",
    "fork: retry",
    "fork: Resource temporarily",
    "can't start new thread",
    "failed to spawn thread",
    "unable to create native thread",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Memory,
    /// Threads count too.
    Processes,
    /// Of each file system that lies in memory.
    TemporarySpace,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Processes, Self::TemporarySpace];

    /// Under `[sandbox]`.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::TemporarySpace => "tmp",
        }
    }

    /// The one that a program's `output` says that it lacked.
    pub fn lacked_in(output: &str) -> Option<Self> {
        if Problem::tells_of_no_space(output) {
            return Some(Self::TemporarySpace);
        }
        NO_PROCESS.iter().any(|sign| output.contains(sign)).then_some(Self::Processes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub resource: Resource,
    /// In bytes, or a count.
    pub most: u64,
}

impl Limit {
    pub fn was_reached(self) -> String {
        format!("The sandbox reached its limit of {self}; {}.\n", self.remedy())
    }

    /// For when only a program's words point to it.
    pub fn may_have_been_reached(self) -> String {
        format!("The sandbox may have reached its limit of {self}; {}.\n", self.remedy())
    }

    fn remedy(self) -> String {
        format!("to allow more, raise `sandbox.{}` in your config.toml", self.resource.setting())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resource {
            Resource::Memory => write!(f, "{} of memory", HumanBytes(self.most)),
            Resource::Processes => write!(f, "{} processes and threads", self.most),
            Resource::TemporarySpace => write!(f, "{} of temporary space", HumanBytes(self.most)),
        }
    }
}

/// What the defaults follow from.
#[derive(Clone, Copy)]
pub struct Machine {
    pub memory: u64,
    pub processors: u64,
}

/// Each is absent if the user has lifted it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub memory: Option<u64>,
    pub processes: Option<u64>,
    pub temporary_space: Option<u64>,
}

impl Limits {
    pub fn of(settings: &config::Sandbox, machine: Machine) -> Self {
        // A machine's memory differs a little with each kernel, which must not count as a new limit.
        const STEP: u64 = 256 << 20;
        let quarter = machine.memory.next_multiple_of(STEP) / 4;
        Self {
            memory: settings.memory.map_or(Some(3 * quarter), |size| size.0),
            processes: settings.processes.map_or(Some((128 * machine.processors).max(4096)), |count| count.0),
            temporary_space: settings.tmp.map_or(Some(quarter), |size| size.0),
        }
    }

    pub fn on(&self, resource: Resource) -> Option<Limit> {
        let most = match resource {
            Resource::Memory => self.memory,
            Resource::Processes => self.processes,
            Resource::TemporarySpace => self.temporary_space,
        };
        most.map(|most| Limit { resource, most })
    }
}

/// How a limit is kept on this machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    Cgroup,
    /// The kernel refuses writes beyond it.
    SizedFileSystem,
    /// We measure the sandbox several times a second, and end it when it is over.
    Measuring,
}

impl fmt::Display for Means {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cgroup => "a cgroup",
            Self::SizedFileSystem => "the size of each tmpfs",
            Self::Measuring => "measuring",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn defaults_follow_the_machine_and_settings_override_them() {
        let lifted = "memory = 'unlimited'\nprocesses = 'unlimited'\ntmp = 'unlimited'";
        for (settings, memory, processors, expected) in [
            ("", 16 * GIB, 8, [Some(12 * GIB), Some(4096), Some(4 * GIB)]),
            ("", 16 * GIB - 12345, 64, [Some(12 * GIB), Some(8192), Some(4 * GIB)]),
            ("memory = '40GiB'\nprocesses = 50", 16 * GIB, 8, [Some(40 * GIB), Some(50), Some(4 * GIB)]),
            (lifted, 16 * GIB, 8, [None; 3]),
        ] {
            let limits = Limits::of(&toml::from_str(settings).unwrap(), Machine { memory, processors });
            assert_eq!([limits.memory, limits.processes, limits.temporary_space], expected, "{settings}");
        }
    }
}
