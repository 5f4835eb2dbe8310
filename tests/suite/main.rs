//! The integration tests, as one binary. They drive the real program, git, bubblewrap, tmux and both agent CLIs.

#![allow(clippy::unwrap_used)]

mod support;

mod adoption;
mod attestations;
mod audits;
mod bad_input;
mod budgets;
mod bulk;
mod cancelling;
mod changes;
mod comparisons;
mod cost;
mod crashes;
mod credentials;
mod dashboard;
mod demo;
mod detection;
mod doctor;
mod evals;
mod evidence;
mod false_greens;
mod forks;
mod gate;
mod gc;
mod interactive;
mod landing;
mod launch;
mod layout;
mod lessons;
mod local;
mod logins;
mod network;
mod objects;
mod plans;
mod preflight;
mod privacy;
mod properties;
mod real_clis;
mod record;
mod recovery;
mod roles;
mod runs;
mod sandbox;
mod smoke;
mod snapshots;
mod submodules;
mod team;
mod toolchains;
mod trials;
mod upgrades;
mod warm;
