//! The back end for Linux: bubblewrap, overlays, a network namespace and Landlock.

mod bubblewrap;
mod cache_mounts;
mod command_line;
mod namespace;
mod overlay;
mod paths;

pub use bubblewrap::{Bubblewrap, cannot_start};
pub use paths::{OWN_DIRS, inside, is_sandboxs_own};
