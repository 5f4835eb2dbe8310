//! The one place that starts programs, and the only one with Linux-only code.

mod bubblewrap;
mod caches;
mod child;
mod console;
mod descriptors;
mod disk;
mod env;
mod explain;
mod fenced;
mod file_lock;
mod fingerprint;
mod host;
mod instance;
mod job;
mod keeper;
mod layers;
mod monitor;
mod mounts;
mod network;
mod notifier;
mod parallel;
mod reads;
mod registries;
mod room;
mod sandbox;
pub mod socket;
mod stop;
pub mod tmux;
pub mod viewer;

pub use console::{Console, Size};
pub use disk::{boot_id, check_space, flush};
pub use env::{Env, Vars};
pub use fenced::{Fenced, Kind, Status, make_private_dir, remove_tree};
pub use file_lock::FileLock;
pub use host::{Dialogue, Tool, is_git_running_in};
pub use instance::{Instance, InstanceLock};
pub use job::{Exit, Io, Job, Output, Party, Reach, Watch};
pub use layers::{copy_missing, white_out};
pub use monitor::{Monitor, lock};
pub use notifier::{Notifier, WatchId};
pub use parallel::in_parallel;
pub use reads::{ReadWatch, Reads};
pub use room::Room;
pub use sandbox::Sandbox;
pub use stop::{Stop, StopListener};

/// The path of this program, for commands that run it again.
pub fn own_program() -> crate::Result<String> {
    Ok(std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}
