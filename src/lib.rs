//! Runs coding agents in sandboxed worktrees, and lands only the diff that was checked and reviewed.
//!
//! `docs/ARCHITECTURE.md` has the code map, and `demo/library.rs` an example. Start from [`project::Project`].

// They panic when their output is full.
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod agents;
pub mod attest;
pub mod checks;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod engine;
pub mod eval;
pub mod gate;
pub mod journal;
pub mod model;
pub mod os;
mod problem;
pub mod project;
pub mod repo;
pub mod request;
pub mod sandbox;
pub mod secrets;
mod session;
pub mod store;
pub mod terminal;
pub mod text;
pub mod tui;
pub mod view;
pub mod workflow;

pub use problem::{Context, Problem, ProblemKind, Result};
