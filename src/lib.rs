//! Runs coding agents in sandboxed worktrees, and lands only the diff that was checked and reviewed.
//!
//! `docs/ARCHITECTURE.md` has the code map, and `demo/library.rs` an example. Start from [`project::Project`].

// They panic when their output is full.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod agents;
mod attest;
mod checks;
pub mod cli;
mod config;
pub mod daemon;
mod doctor;
mod engine;
mod eval;
pub mod forge;
pub mod gate;
pub mod journal;
pub mod model;
mod mutants;
mod os;
mod problem;
pub mod project;
mod repo;
pub mod request;
mod runners;
mod sandbox;
mod secrets;
mod session;
mod store;
mod terminal;
pub mod text;
mod tui;
mod view;
mod worker;
mod workflow;

pub use problem::{Context, Problem, ProblemKind, Result};
