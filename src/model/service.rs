//! Something on the user's machine that a check may connect to, such as a database.

use std::num::NonZeroU16;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a port on this machine's loopback, or the path of a socket")]
pub enum Service {
    Port(NonZeroU16),
    Socket(PathBuf),
}

impl Service {
    /// Whether it starts containers, and so can mount any file that its daemon can.
    pub fn runs_containers(&self) -> bool {
        match self {
            Self::Port(port) => matches!(port.get(), 2375 | 2376),
            Self::Socket(path) => {
                ["docker", "podman", "containerd"].iter().any(|it| path.to_string_lossy().contains(it))
            }
        }
    }
}

impl std::fmt::Display for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port} of this machine"),
            Self::Socket(path) => write!(f, "the socket {}", path.display()),
        }
    }
}
