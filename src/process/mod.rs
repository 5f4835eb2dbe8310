//! The one place that starts programs, and the only one with Linux-only code.

mod child;
mod console;
mod env;
mod fenced;
mod host;
mod instance;
mod layers;
mod mounts;
mod notifier;
mod reads;
mod sandbox;
pub mod socket;
mod stop;
pub mod tmux;
pub mod viewer;

pub use child::{Exit, Io, Job, Output, Reach, Watch};
pub use console::{Console, Size};
pub use env::{Env, Vars};
pub use fenced::{Fenced, Kind, Status, remove_tree};
pub use host::Tool;
pub use instance::{Instance, InstanceLock};
pub use layers::copy_missing;
pub use notifier::{Notifier, WatchId};
pub use reads::{ReadWatch, Reads};
pub use sandbox::{Room, Sandbox};
pub use stop::Stop;

/// The path of this program, for commands that run it again.
pub fn own_program() -> crate::Result<String> {
    Ok(std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}
