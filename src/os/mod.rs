//! The operating system: programs, files, locks and waiting.
//!
//! System calls go through `nix`. `rustix` stands in where `nix` has no safe call.

mod command;
mod daemon_lock;
mod daemon_marker;
mod descriptors;
mod disk;
mod env;
mod file_lock;
mod files;
mod machine;
mod memory_file;
mod monitor;
mod mutex;
mod parallel;
mod paths;
mod poll;
mod process;
mod reads;
mod recent;
mod runtime;
mod safe_dir;
mod session_leader;
pub mod socket;
mod status;
mod stop;
pub(crate) mod tty;
mod vfork;
mod watch;
mod watchdog;

pub use command::{CommandFailure, Dialogue, HostCommand};
pub use daemon_lock::{DaemonFiles, Termination};
pub(crate) use descriptors::raise_open_file_limit;
pub use disk::{boot_id, check_space, flush};
pub(crate) use disk::{disk_full, ran_out_of_space};
#[cfg(test)]
pub use env::HOST_VARS;
pub(crate) use env::{BASIC_VARS, PROXY_VARS, is_listed};
pub use env::{Env, LOG_VARIABLE, Vars};
pub use file_lock::FileLock;
pub use files::{copy_missing, make_private_dir, remove_tree, white_out};
pub(crate) use files::{has_any_access, make_fifo, open_fifo, touch};
pub use machine::{host_name, is_on_shared_file_system, machine_id};
pub(crate) use memory_file::memory_file;
pub use monitor::Monitor;
pub use mutex::lock;
pub use parallel::in_parallel;
pub(crate) use paths::real_path;
pub(crate) use poll::{ready, wait_for_hangup};
pub(crate) use process::{ProcessHandle, group_id, reap, user_id};
pub use process::{is_git_running_in, join_group, own_program};
pub use reads::{ReadWatch, Reads};
pub use runtime::runtime;
pub use safe_dir::SafeDir;
pub(crate) use session_leader::{Preparation, Program, SessionLeader, Streams};
pub use status::{Kind, Status};
pub use stop::{Stop, StopListener};
pub(crate) use vfork::vfork;
pub use watch::{FileWatcher, WatchId};
