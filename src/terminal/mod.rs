//! Terminals: an emulated one for each interactive program, its viewers, and tmux.

mod console;
pub mod tmux;
pub mod viewer;

pub use console::{Console, Size};
