//! The integration tests, as one binary. They drive the real program, git, bubblewrap, tmux and both agent CLIs.

#![allow(clippy::unwrap_used)]

mod support;

mod bad_input;
mod changes;
mod cost;
mod dashboard;
mod demo;
mod gate;
mod interactive;
mod landing;
mod launch;
mod logins;
mod network;
mod plans;
mod properties;
mod real_clis;
mod recovery;
mod roles;
mod runs;
mod sandbox;
mod snapshots;
mod team;
mod toolchains;
