//! The user's settings for the sandbox.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{RoleName, SandboxKind};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// What confines agents, setup and checks. `"none"` confines nothing, and the evidence says so.
    pub kind: SandboxKind,
    /// More paths to show read-only. Each starts with `/` or `~/`.
    pub read: Vec<String>,
    /// More variables for every sandbox, checks included. A `*` matches anything.
    pub env: Vec<String>,
    /// What agents, setup and the shell can reach.
    pub network: Network,
    /// More hosts to allow, public or private, as `host:port`. A host alone means ports 80 and 443, and `*.example.com`
    /// means any subdomain.
    pub hosts: Vec<String>,
    /// Whether a sandbox starts with the packages in your own caches, which it never writes to.
    pub caches: bool,
    /// The registry credentials that `install` and `setup` get. A check's command never gets them.
    pub credentials: Credentials,
    /// The most memory that each sandbox may use, with its temporary files. By default it is three quarters of RAM.
    pub memory: Option<Size>,
    /// The most processes and threads in each sandbox, or `"unlimited"`. By default it is 4096, or 128 for each core if
    /// that is more.
    pub processes: Option<Count>,
    /// The most that each of `/tmp`, `/var/tmp` and `/dev/shm` may hold. By default it is a quarter of RAM.
    pub tmp: Option<Size>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let (kind, read, env, network, hosts, credentials) = Default::default();
        Self { kind, read, env, network, hosts, caches: true, credentials, memory: None, processes: None, tmp: None }
    }
}

/// The registry credentials that `install` and `setup` get.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    /// The hosts whose credentials are passed: logins in URLs, lines of `~/.npmrc` and `~/.netrc`, and the tokens of
    /// Cargo registries that your own settings define.
    pub hosts: Vec<String>,
    /// Variables to pass, such as the `NPM_TOKEN` that an `.npmrc` refers to.
    pub env: Vec<String>,
    /// The roles that get them too.
    pub roles: Vec<RoleName>,
    /// Whether `supervisor shell` gets them too.
    pub shell: bool,
}

/// What agents and setup commands can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// They have a loopback of their own, and reach the hosts that they need through the supervisor's proxy.
    #[default]
    Proxy,
    /// They also reach every public host.
    Public,
    /// They have this machine's network.
    Host,
}

/// A limit in bytes. Nothing if it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenLimit", into = "WrittenLimit")]
pub struct Size(pub Option<u64>);

/// A limit on a number of things. Nothing if it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenLimit", into = "WrittenLimit")]
pub struct Count(pub Option<u64>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a limit is a size like \"8GiB\", a number of processes, or \"unlimited\"")]
enum WrittenLimit {
    Number(u64),
    Text(String),
}

const UNLIMITED: &str = "unlimited";
/// Of a size, in bytes. Less is a unit that was forgotten, and far more overflows in the kernel.
const SIZES: std::ops::RangeInclusive<u64> = 1 << 20..=1 << 50;

impl TryFrom<WrittenLimit> for Size {
    type Error = &'static str;

    fn try_from(written: WrittenLimit) -> Result<Self, Self::Error> {
        let bytes = match written {
            WrittenLimit::Text(text) if text == UNLIMITED => return Ok(Self(None)),
            WrittenLimit::Text(text) => bytes_in(&text),
            WrittenLimit::Number(bytes) => Some(bytes),
        };
        let size = bytes.filter(|bytes| SIZES.contains(bytes)).map(|bytes| Self(Some(bytes)));
        size.ok_or("write a size from \"1MiB\" to \"1024TiB\", like \"8GiB\", or \"unlimited\"")
    }
}

impl TryFrom<WrittenLimit> for Count {
    type Error = &'static str;

    fn try_from(written: WrittenLimit) -> Result<Self, Self::Error> {
        match written {
            WrittenLimit::Text(text) if text == UNLIMITED => Ok(Self(None)),
            WrittenLimit::Number(count @ 1..) => Ok(Self(Some(count))),
            _ => Err("write a number above 0, like 4096, or \"unlimited\""),
        }
    }
}

impl From<Size> for WrittenLimit {
    fn from(Size(most): Size) -> Self {
        Count(most).into()
    }
}

impl From<Count> for WrittenLimit {
    fn from(Count(most): Count) -> Self {
        most.map_or(Self::Text(UNLIMITED.to_owned()), Self::Number)
    }
}

/// A unit of one letter is binary, as it is for Docker and systemd.
fn bytes_in(size: &str) -> Option<u64> {
    let (number, unit) = size.split_at(size.find(|c: char| c.is_ascii_alphabetic())?);
    let unit = unit.to_ascii_uppercase();
    let (prefix, rest) = unit.split_at(1);
    let power = ["K", "M", "G", "T"].iter().position(|it| *it == prefix)? as i32 + 1;
    let base: f64 = match rest {
        "" | "I" | "IB" => 1024.0,
        "B" => 1000.0,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * base.powi(power)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_a_sensible_number() {
        let read = |value: &str| toml::from_str::<Sandbox>(&format!("memory = {value}")).ok().and_then(|it| it.memory);
        for (value, bytes) in
            [("'8GiB'", 8 << 30), ("'1.5 gib'", 3 << 29), ("'512M'", 1 << 29), ("'2GB'", 2_000_000_000)]
        {
            assert_eq!(read(value), Some(Size(Some(bytes))), "{value}");
        }
        for value in
            ["8", "'8'", "0", "-1", "'-1GiB'", "'0GiB'", "'GiB'", "'8Gé'", "'8 apples'", "'9999999TiB'", "true"]
        {
            assert_eq!(read(value), None, "{value}");
        }
    }

    #[test]
    fn limits_that_are_set_lifted_or_left_to_the_machine_stay_so_when_they_are_sent() {
        let settings: Sandbox = toml::from_str("memory = '8GiB'\nprocesses = 'unlimited'").unwrap();
        let sent: Sandbox = serde_json::from_value(serde_json::to_value(settings).unwrap()).unwrap();
        assert_eq!((sent.memory, sent.processes, sent.tmp), (Some(Size(Some(8 << 30))), Some(Count(None)), None));
    }
}
