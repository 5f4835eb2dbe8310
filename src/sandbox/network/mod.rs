//! A sandbox's only ways in and out: a proxy, and single ports. One thread serves them for all sandboxes.

mod address;
mod client;
mod gateway;
mod proxy;
mod route;
mod rules;
mod traffic;

pub use address::Endpoint;
pub use gateway::{Gateway, Loopback};
pub use route::Routes;
pub use rules::Rules;
pub use traffic::Traffic;
