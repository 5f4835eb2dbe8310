//! Trusted programs that run outside any sandbox: git, its signers, tmux and the user's `notify`.

mod builder;
mod dialogue;
mod failure;
mod running;
mod trace;

pub use builder::HostCommand;
pub use dialogue::Dialogue;
pub use failure::CommandFailure;
