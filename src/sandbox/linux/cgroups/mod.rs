//! Limits that the kernel keeps: a cgroup for each sandbox, below our own or in a scope of the user's systemd.

mod group;
mod leftovers;
mod own;
mod parents;
mod systemd;

pub use group::Cgroup;
pub use own::own_memory_limit;
pub use parents::Parents;
