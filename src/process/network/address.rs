//! Which addresses a sandbox may connect to. Nothing here does any I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use url::{Host, Url};

/// The usual registries and model services. A company's own DNS often sends these names to a mirror or a gateway.
const WELL_KNOWN: &[&str] = &[
    "crates.io",
    "*.crates.io",
    "static.rust-lang.org",
    "registry.npmjs.org",
    "*.yarnpkg.com",
    "nodejs.org",
    "pypi.org",
    "files.pythonhosted.org",
    "conda.anaconda.org",
    "repo.anaconda.com",
    "proxy.golang.org",
    "sum.golang.org",
    "rubygems.org",
    "index.rubygems.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "api.nuget.org",
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
];

/// This machine and its link, where a cloud's metadata service is.
const LOCAL: &[&str] = &["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/96", "fe80::/10", "fd00:ec2::/32"];

/// What else is not routed on the internet.
const PRIVATE: &[&str] = &[
    "10.0.0.0/8",
    "100.64.0.0/10",
    // Azure's services to its own machines.
    "168.63.129.16/32",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "::/3",
    "2001::/32",
    "2001:db8::/32",
    "4000::/2",
    "8000::/1",
];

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
    fn is_named(&self, pattern: &str) -> bool {
        let name = self.host.to_string();
        pattern.strip_prefix("*.").map_or(name == pattern, |domain| name.ends_with(&format!(".{domain}")))
    }

    pub fn is_among(&self, listed: &[Self]) -> bool {
        listed.iter().any(|it| it.port == self.port && self.is_named(&it.host.to_string()))
    }

    pub fn is_well_known(&self) -> bool {
        self.port == 443 && WELL_KNOWN.iter().any(|name| self.is_named(name))
    }

    /// Whether it may be reached at `address`, which its name resolved to. `own` is this machine's networks.
    pub fn is_allowed_at(&self, address: IpAddr, exceptions: &[Self], own: &[IpNet]) -> bool {
        let address = unwrapped(address);
        let is_in = |table: &[&str]| table.iter().flat_map(|net| net.parse::<IpNet>()).any(|it| it.contains(&address));
        let is_private = is_in(PRIVATE) || own.iter().any(|net| net.contains(&address));
        self.is_among(exceptions) || (!is_in(LOCAL) && (!is_private || self.is_well_known()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The IPv4 address that an IPv6 one stands for, if it is mapped, NAT64 or 6to4.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(long) = address else { return address };
    match long.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(target: &str, address: &str) -> bool {
        let exceptions = ["nexus.corp:8443", "*.wiki.corp", "127.0.0.1:4000"];
        let exceptions: Vec<_> = exceptions.into_iter().flat_map(|it| Endpoint::of_setting(it).unwrap()).collect();
        let own = ["93.184.0.7/32", "2a00:1:2:3::/64"].map(|net| net.parse().unwrap());
        Endpoint::of_setting(target).unwrap()[0].is_allowed_at(address.parse().unwrap(), &exceptions, &own)
    }

    #[test]
    fn only_public_addresses_are_open_to_any_name() {
        let public = "93.184.0.8 172.32.0.1 100.128.0.1 2a00:1:2:4::1 ::ffff:93.184.0.8 64:ff9b::93.184.0.8";
        let others = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 \
                      255.255.255.255 :: ::1 fe80::1 fd12::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 \
                      64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 93.184.0.7 ::ffff:93.184.0.7 2a00:1:2:3::99";
        for (addresses, expected) in [(public, true), (others, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_allowed("example.com:443", address), expected, "{address}");
            }
        }
        assert!(LOCAL.iter().chain(PRIVATE).all(|net| net.parse::<IpNet>().is_ok()));
    }

    #[test]
    fn an_exception_is_for_its_host_and_port_alone() {
        for (target, address, expected) in [
            ("nexus.corp:8443", "10.0.0.5", true),
            ("NEXUS.corp.:8443", "10.0.0.5", true),
            ("nexus.corp:22", "10.0.0.5", false),
            ("other.corp:8443", "10.0.0.5", false),
            ("10.0.0.5:8443", "10.0.0.5", false),
            ("a.wiki.corp:443", "10.0.0.6", true),
            ("a.wiki.corp:8443", "10.0.0.6", false),
            ("notwiki.corp:443", "10.0.0.6", false),
            ("127.0.0.1:4000", "127.0.0.1", true),
            ("127.0.0.1:4001", "127.0.0.1", false),
            ("pypi.org:443", "10.0.0.7", true),
            ("index.crates.io:443", "203.0.113.1", true),
            ("pypi.org:22", "10.0.0.7", false),
            ("pypi.org:443", "127.0.0.1", false),
            ("pypi.org:443", "169.254.169.254", false),
            ("pypi.org.example.com:443", "10.0.0.7", false),
        ] {
            assert_eq!(is_allowed(target, address), expected, "{target} at {address}");
        }
    }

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
