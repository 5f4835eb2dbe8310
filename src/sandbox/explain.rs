//! Whether the sandbox is why a command failed, and which setting would let it work.

use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroU16;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::Reach;
use super::linux::{OWN_DIRS, inside, is_sandboxs_own};
use super::visibility::{Mounts, Visibility};
use crate::model::Service;
use crate::os::socket::is_listening;
use crate::os::{Env, real_path};
use crate::text;

// What common programs say, in lower case.

const MISSING: &[&str] =
    &["not found", "no such file", "enoent", "cannot find", "can't open", "cannot open", "not exist"];

const NO_LOGIN: &[&str] = &[
    "401 unauthorized",
    "401 client error",
    "401 error",
    "error 401",
    "error: 401",
    "got 401",
    "unauthorized - 401",
    "code e401",
    "eneedauth",
    "user for ",
    "no token found for",
    "authenticated registries require",
    "could not read username",
];

const NO_ROUTE: &[&str] = &[
    "could not resolve host",
    "could not resolve proxy",
    "couldn't resolve host",
    "couldn't resolve proxy",
    "failure in name resolution",
    "name or service not known",
    "failed to lookup address",
    "dial tcp: lookup",
    "unknownhostexception",
    "enotfound",
    "eai_again",
    "enetunreach",
    "network is unreachable",
];

const NO_SERVER: &[&str] = &[
    "connection refused",
    "econnrefused",
    "couldn't connect to",
    "could not connect to",
    "cannot connect to",
    "can't connect to",
    "failed to connect to",
];

const NO_BROWSER: &[&str] = &["executable doesn't exist at /sandbox/caches/playwright", "cypress binary is missing"];

/// How a command was run.
pub struct Circumstances<'a> {
    pub env: &'a Env,
    pub mounts: &'a Mounts,
    /// The user's, from which a relative path would have been followed.
    pub checkout: Option<&'a Path>,
    pub reach: Reach,
    pub has_proxy: bool,
    pub services: &'a [Service],
}

/// As words of its own, since `ModuleNotFoundError` holds `ENOTFOUND`.
fn has(line: &str, phrases: &[&str]) -> bool {
    let line = line.to_lowercase();
    let starts_a_word = |at: usize| !line[..at].ends_with(char::is_alphanumeric);
    phrases.iter().any(|phrase| line.match_indices(phrase).any(|(at, _)| starts_a_word(at)))
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()=".contains(c))
}

impl Circumstances<'_> {
    pub fn explain(&self, output: &str) -> Option<String> {
        // The cause is most often near the end.
        let lines = || output.lines().rev().take(2000);
        let says = |phrases| lines().any(|line| has(line, phrases));
        if let Some(advice) = lines().filter(|line| has(line, MISSING)).find_map(|line| self.missing(line)) {
            return Some(advice);
        }
        if let Some(advice) = self.unreached_service(output) {
            return Some(advice);
        }
        let advice = match self.reach {
            _ if says(NO_BROWSER) => {
                "The sandbox lacks that browser: fetch it in `install`, as with `npx playwright install` or \
                 `npx cypress install`."
            }
            Reach::Nothing if says(NO_ROUTE) => {
                "A check has no network: fetch what it needs in `install`, or set `network = \"host\"` on the check \
                 and run `supervisor trust`."
            }
            Reach::Listed | Reach::Public if says(NO_LOGIN) => {
                "A registry wants a login, and none enters the sandbox unless your config.toml names its host in \
                 `sandbox.credentials.hosts` or its variable in `sandbox.credentials.env`."
            }
            _ if self.has_proxy && says(NO_ROUTE) => {
                "The sandbox's only way out is the proxy in HTTPS_PROXY; a program that ignores it, such as ssh, \
                 needs `sandbox.network = \"host\"` in your config.toml."
            }
            _ if says(&["read-only file system"]) => {
                "The sandbox can write only its checkout, its home and /tmp; install toolchains and system packages \
                 outside it."
            }
            _ => return None,
        };
        Some(advice.to_owned())
    }

    /// Only for a server that is there, since tests also fail to reach servers of their own.
    fn unreached_service(&self, output: &str) -> Option<String> {
        let lines: Vec<_> = output.lines().rev().take(2000).collect();
        let has_own_loopback = self.reach == Reach::Nothing || self.has_proxy;
        let as_service = |word: &str| match word.trim_end_matches(['.', '/']) {
            path if path.starts_with('/') => {
                let path = Path::new(path).components().as_path();
                let is_socket = path.metadata().is_ok_and(|it| it.file_type().is_socket());
                let is_hidden = self.mounts.visibility(path) != Visibility::Shown;
                (is_socket && is_hidden && self.mounts.may_share_socket(path))
                    .then(|| Service::Socket(path.components().collect()))
            }
            // Smaller numbers are mostly those of errors and lines.
            number => number
                .parse()
                .ok()
                .filter(|port: &NonZeroU16| {
                    has_own_loopback
                        && (port.get() > 1023 || matches!(port.get(), 80 | 443))
                        && is_listening(port.get())
                })
                .map(Service::Port),
        };
        let failures = lines.iter().filter(|line| has(line, NO_SERVER) || has(line, &["no such file"]));
        let service =
            failures.flat_map(|line| words(line)).filter_map(as_service).find(|it| !self.services.contains(it))?;
        let value = text::inline(&serde_json::to_string(&service).ok()?);
        Some(match (self.reach, &service) {
            (Reach::Listed | Reach::Public, Service::Port(port)) => format!(
                "The sandbox has a loopback of its own; to reach the server on this machine's, add \"localhost:{port}\" \
                 to `sandbox.hosts` in your config.toml."
            ),
            _ => format!(
                "The sandbox cannot reach {service}; to allow that, set `connect = [{value}]` on the check and run \
                 `supervisor trust`."
            ),
        })
    }

    /// What the user's own run would have meant by a path that a program has named.
    fn on_host(&self, word: &str) -> Option<PathBuf> {
        let beside_checkout = Path::new(word).strip_prefix("..").or(Path::new(word).strip_prefix(inside("")));
        match beside_checkout {
            Ok(_) if Path::new(word).ancestors().any(|it| it.parent() == Some(&inside("")) && is_sandboxs_own(it)) => {
                None
            }
            Ok(rest) if rest.as_os_str().is_empty() => None,
            Ok(rest) => Some(real_path(&self.checkout?.parent()?.join(rest))),
            Err(_) => word.starts_with('/').then(|| PathBuf::from(word)),
        }
    }

    fn missing(&self, line: &str) -> Option<String> {
        let paths = words(line).filter_map(|word| self.on_host(word));
        // As in `sh: 1: tool: not found`, which a script whose interpreter is missing gives too.
        let name = ["not found", "command not found"].iter().find_map(|it| line.strip_suffix(it)?.strip_suffix(": "));
        let program = name.and_then(|name| self.env.find_program(name.rsplit(' ').next()?));
        let interpreter = program.as_deref().and_then(interpreter);
        paths.chain(program).chain(interpreter).filter(|path| path.exists()).find_map(|path| {
            let shown = text::inline(&path.to_string_lossy());
            match self.mounts.visibility(&path) {
                _ if is_not_the_hosts(&path) || path.metadata().is_ok_and(|it| it.file_type().is_socket()) => None,
                Visibility::Shown => None,
                Visibility::Hidden => Some(format!(
                    "The sandbox does not show {shown}; add it, or a directory around it, to `sandbox.read` in your \
                     config.toml."
                )),
                Visibility::Secret => Some(format!(
                    "The sandbox never shows {shown}, as it hides your checkout and credentials; use a relative \
                     path, or make what is needed in `install`."
                )),
            }
        })
    }
}

fn is_not_the_hosts(path: &Path) -> bool {
    OWN_DIRS.iter().any(|own| Path::new(own).starts_with(path) || (path.starts_with(own) && !own.ends_with("/tmp")))
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let line = BufReader::new(std::fs::File::open(script).ok()?.take(256)).lines().next()?.ok()?;
    Some(line.strip_prefix("#!")?.split_whitespace().next()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(reach: Reach, services: &[Service], output: &str) -> Option<String> {
        let env = Env::capture(&[]).unwrap();
        let mounts = Mounts::plan(&env, &[], &[]);
        Circumstances { env: &env, mounts: &mounts, checkout: None, reach, has_proxy: false, services }.explain(output)
    }

    #[test]
    fn only_a_check_without_a_network_is_told_to_ask_for_one() {
        let output = "getaddrinfo EAI_AGAIN registry.npmjs.org";
        assert!(explain(Reach::Nothing, &[], output).unwrap().contains("`supervisor trust`"));
        assert_eq!(explain(Reach::Host, &[], output), None);
        for output in ["expected 200, got 401", "ModuleNotFoundError: No module named 'x'", "FileNotFoundError"] {
            assert_eq!(explain(Reach::Nothing, &[], output), None);
        }
    }

    #[test]
    fn a_refused_connection_gets_advice_only_if_the_host_has_that_server() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let output = format!("connect ECONNREFUSED 127.0.0.1:{port}");
        assert!(explain(Reach::Nothing, &[], &output).unwrap().contains(&format!("`connect = [{port}]`")));
        assert_eq!(explain(Reach::Host, &[], &output), None);
        assert_eq!(explain(Reach::Nothing, &[Service::Port(port.try_into().unwrap())], &output), None);
        drop(server);
        assert_eq!(explain(Reach::Nothing, &[], &output), None);
    }
}
