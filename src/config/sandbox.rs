//! The user's settings for the sandbox.

use serde::Deserialize;

use crate::model::SandboxKind;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: SandboxKind,
    /// More paths to show, read-only.
    pub read: Vec<String>,
    /// More variables to pass.
    pub env: Vec<String>,
    pub network: Network,
    /// Local and private hosts that the proxy lets through.
    pub hosts: Vec<String>,
}

/// What agents and setup commands can reach.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// A loopback of their own, and public hosts through our proxy.
    #[default]
    Proxy,
    Host,
}
