//! Terminals: an emulated one for each interactive program, its viewers, and tmux.

mod console;
mod frames;
mod input;
mod requests;
pub mod tmux;
pub mod viewer;

pub use console::Console;
pub use input::Size;
