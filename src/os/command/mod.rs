//! Trusted programs that run outside any sandbox: git, its signers, tmux and the user's `notify`.

mod builder;
mod dialogue;
mod running;

pub use builder::HostCommand;
pub use dialogue::Dialogue;
