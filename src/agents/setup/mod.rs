//! What an agent has in the user's own terminal: skills, commands, subagents, rules, hooks and servers.
//!
//! The programs are never let load these from a worktree. We gather them from the target's commit and the user's own
//! files, and put them in the agent's home, where it cannot change them.

mod automation;
mod command;
mod contents;
mod folder;
mod front_matter;
mod gather;
mod own_files;
mod servers;
mod sources;

pub use automation::Automation;
pub use command::{expand_command, without_expansion};
pub use contents::{Definition, Holds, OWN_SKILL, Setup};
pub use folder::Folder;
pub use gather::requests;
pub use own_files::{files_under, read_without_credentials};
pub use servers::users_server;
pub use sources::Sources;
