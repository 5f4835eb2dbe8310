//! The user's mirrors, proxies and certificates for each package manager, rewritten for a sandbox.
//!
//! Only listed settings pass: the rest can hold a secret, or name a place or a program that is not there.

mod filter;
mod formats;
mod keys;
mod reader;
mod settings;
mod tools;

pub use keys::variables;
pub use reader::Places;
pub use settings::Registries;
