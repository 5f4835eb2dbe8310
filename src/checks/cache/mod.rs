//! What a checkout starts with so as not to start cold: dependencies, build output and shared files.

pub mod base_checkout;
pub mod build_output;
pub mod cargo;
pub mod dependencies;
mod node_package;
pub mod plan;
pub mod store;
pub mod times;
