//! The back end for Linux: bubblewrap, overlays, cgroups, a network namespace and Landlock.

mod bubblewrap;
mod cache_mounts;
mod cgroups;
mod command_line;
mod counters;
mod limiter;
mod machine;
mod namespace;
mod overlay;
mod own_overlay;
mod paths;
mod usage;

pub use bubblewrap::{Bubblewrap, cannot_start};
pub use machine::machine;
pub use paths::{OWN_DIRS, inside, is_sandboxs_own};
