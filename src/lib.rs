//! Runs coding agents in sandboxed worktrees, and lands only the diff that was checked and reviewed.
//!
//! Each module depends only on those before it here:
//! [`text`], [`secrets`], [`model`], [`gate`], [`workflow`], [`config`], [`journal`], [`process`], [`repo`], [`agents`],
//! [`project`], [`attest`], [`engine`], [`daemon`], [`doctor`], [`view`], [`tui`], [`cli`].

pub mod agents;
pub mod attest;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod engine;
pub mod eval;
pub mod gate;
pub mod journal;
pub mod model;
mod problem;
pub mod process;
pub mod project;
pub mod repo;
pub mod secrets;
pub mod text;
pub mod tui;
pub mod view;
pub mod workflow;

pub use problem::{Context, Problem, Result};
