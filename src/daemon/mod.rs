//! The daemon: one for each repository, and the only writer of its journal.

mod client;
mod protocol;
mod server;
mod windows;

pub use client::{call, call_with_progress};
pub use protocol::Request;
pub use server::serve;
