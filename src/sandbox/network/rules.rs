//! Where one sandbox may connect. Nothing here does any I/O.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::Endpoint;

/// The usual registries. A company's own DNS often sends these names to a mirror.
const REGISTRIES: &[&str] = &[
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
    "plugins.gradle.org",
    "plugins-artifacts.gradle.org",
    "repo.packagist.org",
    "repo.hex.pm",
    "builds.hex.pm",
    "jsr.io",
    "npm.jsr.io",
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

#[derive(Default)]
pub struct Rules {
    /// Its model and the user's `sandbox.hosts`, which are allowed wherever they are.
    pub named: Vec<Endpoint>,
    /// The user's, which are too.
    pub mirrors: Vec<Endpoint>,
    /// Allowed at public addresses.
    pub public: Vec<Endpoint>,
    pub allows_all_public: bool,
    /// Refused without a word to the user.
    pub needless: Vec<Endpoint>,
}

impl Rules {
    /// Those that are allowed wherever they are.
    pub fn exceptions(&self) -> impl Iterator<Item = &Endpoint> {
        self.named.iter().chain(&self.mirrors)
    }

    fn is_exception(&self, target: &Endpoint) -> bool {
        target.is_among(&self.named) || target.is_among(&self.mirrors)
    }

    pub fn is_registry(&self, target: &Endpoint) -> bool {
        is_usual_registry(target) || target.is_among(&self.mirrors)
    }

    /// Whether its name alone allows it, on a private network too.
    pub fn is_known(&self, target: &Endpoint) -> bool {
        self.is_exception(target) || is_usual_registry(target)
    }

    /// Asked before its name is resolved, since a question to the DNS can carry data out too.
    pub fn allows(&self, target: &Endpoint) -> bool {
        self.allows_all_public || self.is_known(target) || target.is_among(&self.public)
    }

    /// Whether it may be reached at `address`, which its name resolved to. `own` is this machine's networks.
    pub fn allows_at(&self, target: &Endpoint, address: IpAddr, own: &[IpNet]) -> bool {
        let address = unwrapped(address);
        let is_in = |table: &[&str]| table.iter().flat_map(|net| net.parse::<IpNet>()).any(|it| it.contains(&address));
        let is_private = is_in(PRIVATE) || own.iter().any(|net| net.contains(&address));
        let is_permitted = !is_in(LOCAL) && (!is_private || is_usual_registry(target));
        self.is_exception(target) || (self.allows(target) && is_permitted)
    }
}

fn is_usual_registry(target: &Endpoint) -> bool {
    target.port == 443 && REGISTRIES.iter().any(|name| target.is_named(name))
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

    fn endpoints(hosts: &[&str]) -> Vec<Endpoint> {
        hosts.iter().flat_map(|host| Endpoint::of_setting(host).unwrap()).collect()
    }

    fn is_allowed(target: &str, address: &str) -> bool {
        let named = endpoints(&["nexus.corp:8443", "*.wiki.corp", "127.0.0.1:4000"]);
        let rules = Rules { named, allows_all_public: true, ..Rules::default() };
        let own = ["93.184.0.7/32", "2a00:1:2:3::/64"].map(|net| net.parse().unwrap());
        rules.allows_at(&endpoints(&[target])[0], address.parse().unwrap(), &own)
    }

    #[test]
    fn by_default_only_what_is_listed_is_reached() {
        let rules = Rules {
            named: endpoints(&["api.anthropic.com:443", "*.example.org"]),
            mirrors: endpoints(&["mirror.corp:443"]),
            public: endpoints(&["github.com:443"]),
            ..Rules::default()
        };
        for (target, by_name, at_private_address) in [
            ("api.anthropic.com:443", true, true),
            ("api.openai.com:443", false, false),
            ("docs.example.org:80", true, true),
            ("mirror.corp:443", true, true),
            ("registry.npmjs.org:443", true, true),
            ("registry.npmjs.org:8443", false, false),
            ("github.com:443", true, false),
            ("github.com:22", false, false),
            ("gist.github.com:443", false, false),
            ("example.com:443", false, false),
            ("pypi.org.example.com:443", false, false),
            ("93.184.0.8:443", false, false),
        ] {
            let endpoint = &endpoints(&[target])[0];
            let at = |address: &str| rules.allows_at(endpoint, address.parse().unwrap(), &[]);
            assert_eq!(
                [rules.allows(endpoint), at("93.184.0.8"), at("10.0.0.1")],
                [by_name, by_name, at_private_address],
                "{target}"
            );
        }
    }

    #[test]
    fn only_public_addresses_can_be_opened_to_any_name() {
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
}
