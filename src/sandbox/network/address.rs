//! A host and a port, in one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Every way to spell an address, such as `0x7f.1`, comes out as that address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: Host::parse(host.trim_end_matches('.')).ok()?, port })
    }

    pub fn of_url(url: &str) -> Option<Self> {
        // Cargo and pip put a word before the scheme, as in `sparse+https`.
        let (scheme, rest) = url.split_once("://")?;
        let url = Url::parse(&format!("{}://{rest}", scheme.rsplit('+').next()?)).ok()?;
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    /// `host:port`, or a host alone for the two ports of the web.
    pub fn of_setting(setting: &str) -> Option<Vec<Self>> {
        match setting.rsplit_once(':').filter(|_| !setting.ends_with(']')) {
            Some((host, port)) => Some(vec![Self::new(host, port.parse().ok()?)?]),
            None => [80, 443].into_iter().map(|port| Self::new(setting, port)).collect(),
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// Where a program that is given this would look on its own loopback.
    pub fn on_loopback(&self) -> Vec<IpAddr> {
        match self.address() {
            None if self.is_named("localhost") || self.is_named("*.localhost") => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => vec![Ipv4Addr::LOCALHOST.into()],
            address => address.into_iter().filter(IpAddr::is_loopback).collect(),
        }
    }

    /// A leading `*.` stands for any subdomain.
    pub fn is_named(&self, pattern: &str) -> bool {
        let name = self.host.to_string();
        pattern.strip_prefix("*.").map_or(name == pattern, |domain| name.ends_with(&format!(".{domain}")))
    }

    pub fn is_among(&self, listed: &[Self]) -> bool {
        listed.iter().any(|it| it.port == self.port && self.is_named(&it.host.to_string()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_has_one_spelling() {
        for (url, expected) in [
            ("http://0x7f.1/", "127.0.0.1:80"),
            ("http://2130706433:81", "127.0.0.1:81"),
            ("sparse+https://me:pw@Mirror.corp/index/", "mirror.corp:443"),
            ("http://[0::1]:4000/v1", "[::1]:4000"),
        ] {
            assert_eq!(Endpoint::of_url(url).unwrap().to_string(), expected);
        }
        for setting in ["", "https://nexus.corp", "nexus.corp:port", "nexus.corp/path", "10.0.0.0/8", "::1"] {
            assert_eq!(Endpoint::of_setting(setting), None, "{setting}");
        }
    }
}
