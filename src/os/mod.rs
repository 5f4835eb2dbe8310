//! The operating system: programs, files, locks and waiting.

pub mod command;
pub mod daemon_lock;
pub mod descriptors;
pub mod disk;
pub mod env;
mod file_lock;
mod files;
mod monitor;
mod parallel;
mod reads;
mod safe_dir;
pub mod socket;
pub mod stop;
mod watch;

pub use command::{Dialogue, HostCommand, is_git_running_in};
pub use daemon_lock::{DaemonFiles, DaemonLock};
pub use disk::{boot_id, check_space, flush};
pub use env::{Env, Vars};
pub use file_lock::FileLock;
pub use files::{copy_missing, white_out};
pub use monitor::{Monitor, lock};
pub use parallel::in_parallel;
pub use reads::{ReadWatch, Reads};
pub use safe_dir::{Kind, SafeDir, Status, make_private_dir, remove_tree};
pub use stop::{Stop, StopListener};
pub use watch::{FileWatcher, WatchId};

/// The path of this program, for commands that run it again.
pub fn own_program() -> crate::Result<String> {
    Ok(std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}
