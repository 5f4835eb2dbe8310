//! The user's settings for the sandbox.

use serde::{Deserialize, Serialize};

use crate::model::{RoleName, SandboxKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: SandboxKind,
    /// More paths to show, read-only.
    pub read: Vec<String>,
    /// More variables to pass.
    pub env: Vec<String>,
    pub network: Network,
    /// More hosts that the proxy lets through, even local or private ones.
    pub hosts: Vec<String>,
    /// Whether the user's package caches show through under a sandbox's own.
    pub caches: bool,
    pub credentials: Credentials,
}

impl Default for Sandbox {
    fn default() -> Self {
        let (kind, read, env, network, hosts, credentials) = Default::default();
        Self { kind, read, env, network, hosts, caches: true, credentials }
    }
}

/// The registry credentials that `install` and `setup` get.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    /// Those for these hosts, from the package managers' own settings.
    pub hosts: Vec<String>,
    pub env: Vec<String>,
    /// Who else gets them.
    pub roles: Vec<RoleName>,
    pub shell: bool,
}

/// What agents and setup commands can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// A loopback of their own, and the hosts that they need through our proxy.
    #[default]
    Proxy,
    /// The same, with every public host.
    Public,
    Host,
}
