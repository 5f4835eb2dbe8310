//! The daemon: one for each repository, and the only writer of its journal.

mod client;
mod protocol;
pub mod requests;
mod server;
mod windows;

pub use client::{attach, call, call_if_running, call_with_notes, call_with_progress};
pub use requests::Request;
pub use server::serve;
pub use windows::select_window;
