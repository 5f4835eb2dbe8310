//! What becomes of one setting on its way into a sandbox.

use std::path::PathBuf;

use crate::os::Env;
use crate::os::is_listed;
use crate::sandbox::network::Endpoint;
use crate::secrets;

const PROXY_KEYS: &[&str] = &["proxy", "*-proxy"];
/// Shows in the tool's own error.
const WITHHELD: &str = "token-needs-sandbox.credentials.hosts";

pub struct SettingsFilter<'a> {
    pub env: &'a Env,
    /// The hosts whose credentials may pass.
    pub granted: &'a [String],
    /// Otherwise a tool's own proxy would take it past ours, to nowhere.
    pub shares_network: bool,
    pub found: Found,
}

/// What the settings that passed refer to.
#[derive(Default)]
pub struct Found {
    pub mirrors: Vec<Endpoint>,
    pub proxy: Option<String>,
    /// Certificates, and directories of packages.
    pub paths: Vec<PathBuf>,
    pub secrets: Vec<String>,
}

impl SettingsFilter<'_> {
    /// Either may have a port, which does not count.
    pub fn grants(&self, host: &str) -> bool {
        let name = |host: &str| Some(Endpoint::of_setting(host)?.pop()?.host);
        name(host).is_some_and(|host| self.granted.iter().any(|granted| name(granted).as_ref() == Some(&host)))
    }

    pub fn secret(&mut self, value: &str) -> String {
        self.found.secrets.push(value.to_owned());
        value.to_owned()
    }

    /// `value` without the credentials in its URLs, or nothing if it must not pass. `key` is like `index-url`.
    pub fn pass(&mut self, key: &str, value: &str) -> Option<String> {
        if is_listed(key, PROXY_KEYS) && !self.shares_network {
            self.found.proxy = self.found.proxy.take().or(Some(value.to_owned()).filter(|it| it.contains(':')));
            return None;
        }
        let paths = value.lines().map(|line| self.env.expand(line.trim().trim_start_matches("file://")));
        self.found.paths.extend(paths.filter(|path| path.is_absolute()));
        if value.starts_with("~/") {
            return Some(self.env.expand(value).to_string_lossy().into_owned());
        }

        let mut pieces = value.split("://");
        let mut passed = pieces.next()?.to_owned();
        for piece in pieces {
            let scheme = passed.rsplit(|c: char| !c.is_ascii_alphanumeric()).next()?.to_owned();
            let authority = piece.split(|c: char| c == '/' || c.is_whitespace()).next()?;
            let (login, rest) = piece.split_at(authority.rfind('@').map_or(0, |at| at + 1));
            let host = rest.split(|c: char| "/,|'\"".contains(c) || c.is_whitespace()).next()?;
            match Endpoint::of_url(&format!("{scheme}://{host}")) {
                Some(mirror) => self.found.mirrors.push(mirror),
                // A password with a slash in it.
                None if scheme != "ssh" && rest.contains('@') => return None,
                None => {}
            }
            passed += "://";
            if self.grants(host) && !login.is_empty() {
                self.secret(login.trim_end_matches('@').trim_end_matches(':').rsplit(':').next()?);
                passed += login;
            } else if scheme == "ssh" && !login.contains(':') {
                passed += login;
            }
            passed += host;
            passed += &self.pass_path(host, &rest[host.len()..]);
        }
        Some(passed)
    }

    /// Some registries take a token as a part of the path. Dropping the setting would send the tool to a public one.
    fn pass_path(&mut self, host: &str, rest: &str) -> String {
        let (path, after) =
            rest.split_at(rest.find(|c: char| ",|'\"".contains(c) || c.is_whitespace()).unwrap_or(rest.len()));
        let pass = |segment: &str| match secrets::looks_random(segment) {
            true if self.grants(host) => self.secret(segment),
            true => WITHHELD.to_owned(),
            false => segment.to_owned(),
        };
        path.split('/').map(pass).collect::<Vec<_>>().join("/") + after
    }

    /// The same for every string in a table, which loses the keys in `dropped`.
    pub fn pass_table(&mut self, table: toml::Table, dropped: &[&str]) -> toml::Table {
        let kept = table.into_iter().filter(|(key, _)| !is_listed(key, dropped));
        kept.filter_map(|(key, value)| self.pass_toml(&key, value, dropped).map(|value| (key, value))).collect()
    }

    fn pass_toml(&mut self, key: &str, value: toml::Value, dropped: &[&str]) -> Option<toml::Value> {
        use toml::Value::{Array, String, Table};
        Some(match value {
            String(text) => String(self.pass(key, &text)?),
            Array(items) => Array(items.into_iter().filter_map(|item| self.pass_toml(key, item, dropped)).collect()),
            Table(table) => Table(self.pass_table(table, dropped)),
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_unless_its_host_is_granted() {
        let env = Env::capture(&[]).unwrap();
        let granted = ["granted.corp".to_owned()];
        for (value, expected, mirrors) in [
            ("https://me:pw@a.corp/simple", Some("https://a.corp/simple"), "a.corp:443"),
            ("http://token@a.corp:81", Some("http://a.corp:81"), "a.corp:81"),
            ("https://me@x.com:p,w@a.corp/@scope", Some("https://a.corp/@scope"), "a.corp:443"),
            (
                "https://a.corp,https://u:p@b.corp|direct",
                Some("https://a.corp,https://b.corp|direct"),
                "a.corp:443 b.corp:443",
            ),
            ("sparse+http://u:p@[::1]:81/", Some("sparse+http://[::1]:81/"), "[::1]:81"),
            ("https://me:p/w@a.corp/", None, ""),
            ("ssh://git@a.corp/index", Some("ssh://git@a.corp/index"), ""),
            ("https://me:pw@Granted.corp:8443/", Some("https://me:pw@Granted.corp:8443/"), "granted.corp:8443"),
            ("https://me:pw@granted.corp.com/", Some("https://granted.corp.com/"), "granted.corp.com:443"),
            ("https://a.corp/q7Zk2Lm9Xw4Rt6Vb/x", Some(&*format!("https://a.corp/{WITHHELD}/x")), "a.corp:443"),
            (
                "https://granted.corp/q7Zk2Lm9Xw4Rt6Vb",
                Some("https://granted.corp/q7Zk2Lm9Xw4Rt6Vb"),
                "granted.corp:443",
            ),
            ("false", Some("false"), ""),
        ] {
            let mut filter =
                SettingsFilter { env: &env, granted: &granted, shares_network: false, found: Found::default() };
            assert_eq!(filter.pass("index-url", value).as_deref(), expected);
            assert_eq!(filter.found.mirrors.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), mirrors);
        }
    }
}
