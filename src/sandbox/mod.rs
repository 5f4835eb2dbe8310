//! Running a program confined: what it sees, where it may connect, and how it ends.

mod backend;
mod caches;
mod capabilities;
mod child;
mod dirs;
mod explain;
mod fingerprint;
mod handle;
mod job;
mod launch;
mod limits;
mod linux;
mod network;
mod registries;
mod relay;
mod run;
mod services;
mod settings;
mod visibility;

pub use capabilities::Capabilities;
pub use dirs::SandboxDirs;
pub use handle::Sandbox;
pub use job::{Exit, Io, Job, Output, Party, Reach, Watch};

/// The caller's environment, with all that a sandbox is set up from, and `also`.
pub fn capture_env(also: &[&str]) -> crate::Result<crate::os::Env> {
    crate::os::Env::capture(&variables().map(|name| name as &str).chain(also.iter().copied()).collect::<Vec<_>>())
}

/// Patterns for those that say where the user's toolchains, caches, mirrors and credentials are.
pub fn variables() -> impl Iterator<Item = &'static str> {
    visibility::variables().chain(caches::variables()).chain(registries::variables())
}
