//! The address of a git remote, taken apart.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

/// It keeps no login that the address had.
#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub transport: Transport,
    /// In lower case.
    pub host: String,
    pub port: Option<u16>,
    /// What comes before the owner: the path under which a forge is served, or GitLab's outer groups.
    pub prefix: Vec<String>,
    pub owner: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Https,
    Http,
    Ssh,
    Git,
}

impl Remote {
    /// Nothing for a path, and for an address that names no owner.
    pub fn parse(address: &str) -> Option<Self> {
        let url = Url::parse(&with_scheme(address)?).ok()?;
        let transport = match url.scheme() {
            "https" => Transport::Https,
            "http" => Transport::Http,
            "ssh" | "git+ssh" | "ssh+git" => Transport::Ssh,
            "git" => Transport::Git,
            _ => return None,
        };
        let segments = url.path_segments()?.filter(|segment| !segment.is_empty());
        let mut prefix: Vec<_> = segments.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()).collect();
        let name = prefix.pop()?;
        let name = name.strip_suffix(".git").unwrap_or(&name).to_owned();
        let owner = prefix.pop()?;
        let host = url.host_str()?.to_lowercase();
        is_segment(&name).then_some(Self { transport, host, port: url.port(), prefix, owner, name })
    }

    pub fn is_on_the_web(&self) -> bool {
        matches!(self.transport, Transport::Https | Transport::Http)
    }

    /// `HOST:PORT`, or `HOST` alone.
    pub fn authority(&self) -> String {
        self.port.map_or(self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    /// `OWNER/NAME`, for a URL.
    pub fn escaped_name(&self) -> String {
        format!("{}/{}", escape(&self.owner), escape(&self.name))
    }

    /// The prefix for a URL, with a slash after each part.
    pub fn escaped_prefix(&self) -> String {
        self.prefix.iter().map(|part| escape(part) + "/").collect()
    }
}

/// Git takes `HOST:PATH` for ssh, unless a slash comes before the colon.
fn with_scheme(address: &str) -> Option<String> {
    if address.contains("://") {
        return Some(address.to_owned());
    }
    let after_ipv6 = address.find("]:").map_or(0, |at| at + 1);
    let (host, path) = address.split_at(after_ipv6 + address[after_ipv6..].find(':')?);
    let is_for_a_helper = path.starts_with("::");
    (!host.contains('/') && !is_for_a_helper).then(|| format!("ssh://{host}/{}", &path[1..]))
}

/// Whether it stays one part of a URL's path, once it is escaped.
pub fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
}

/// For one part of a URL's path, or a value in its query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[test]
fn addresses_are_read_as_git_reads_them() {
    for (address, expected) in [
        ("https://GitHub.com/o/r.git", Some("Https github.com o/r")),
        ("https://me:secret@host:8443/git/o/r/", Some("Https host:8443 git/o/r")),
        ("http://127.0.0.1:3000/o/r.js.git", Some("Http 127.0.0.1:3000 o/r.js")),
        ("ssh://git@Host:2222/o/r.git", Some("Ssh host:2222 o/r")),
        ("git@host:o/r.git", Some("Ssh host o/r")),
        ("work:/o/r", Some("Ssh work o/r")),
        ("git@[::1]:o/r", Some("Ssh [::1] o/r")),
        ("git://host/o/r", Some("Git host o/r")),
        ("https://github.com@elsewhere/o/r", Some("Https elsewhere o/r")),
        ("https://host/o/a%2Fb%3F", Some("Https host o/a%2Fb%3F")),
        ("https://host/r.git", None),
        ("https://host/o/...git", None),
        ("/srv/git/o/r.git", None),
        ("../a:b/o/r", None),
        ("file:///srv/o/r", None),
        ("ext::ssh host o/r", None),
        ("", None),
    ] {
        let described = Remote::parse(address)
            .map(|it| format!("{:?} {} {}{}", it.transport, it.authority(), it.escaped_prefix(), it.escaped_name()));
        assert_eq!(described.as_deref(), expected, "{address}");
    }
}
