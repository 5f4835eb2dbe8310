//! Whether the sandbox is why a command failed, and which setting would let it work.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::Reach;
use super::linux::OWN_DIRS;
use super::visibility::{Mounts, Visibility};
use crate::os::Env;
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
    "could not resolve",
    "couldn't resolve",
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

const NO_SERVER: &[&str] =
    &["connection refused", "econnrefused", "couldn't connect to server", "could not connect to"];

/// How a command was run.
pub struct Circumstances<'a> {
    pub env: &'a Env,
    pub mounts: &'a Mounts,
    pub reach: Reach,
    pub has_proxy: bool,
}

impl Circumstances<'_> {
    pub fn explain(&self, output: &str) -> Option<String> {
        // The cause is most often near the end.
        let lines = || output.lines().rev().take(2000);
        let has = |line: &str, phrases: &[&str]| {
            let line = line.to_lowercase();
            phrases.iter().any(|phrase| line.contains(phrase))
        };
        let says = |phrases| lines().any(|line| has(line, phrases));
        if let Some(advice) = lines().filter(|line| has(line, MISSING)).find_map(|line| self.missing(line)) {
            return Some(advice);
        }
        let advice = match self.reach {
            Reach::Nothing if says(NO_ROUTE) || says(NO_SERVER) => {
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
            _ if self.has_proxy && says(NO_SERVER) => {
                "The sandbox has a loopback of its own; to reach a server on this machine's, add \"localhost:PORT\" \
                 to `sandbox.hosts` in your config.toml."
            }
            _ if says(&["read-only file system"]) => {
                "The sandbox can write only its checkout, its home and /tmp; install toolchains and system packages \
                 outside it."
            }
            _ => return None,
        };
        Some(advice.to_owned())
    }

    fn missing(&self, line: &str) -> Option<String> {
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()=".contains(c));
        let paths = words.filter(|word| word.starts_with('/')).map(PathBuf::from);
        // As in `sh: 1: tool: not found`, which a script whose interpreter is missing gives too.
        let name = ["not found", "command not found"].iter().find_map(|it| line.strip_suffix(it)?.strip_suffix(": "));
        let program = name.and_then(|name| self.env.find_program(name.rsplit(' ').next()?));
        let interpreter = program.as_deref().and_then(interpreter);
        paths.chain(program).chain(interpreter).filter(|path| path.exists()).find_map(|path| {
            let shown = text::inline(&path.to_string_lossy());
            match self.mounts.visibility(&path) {
                _ if is_sandboxs_own(&path) => None,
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

fn is_sandboxs_own(path: &Path) -> bool {
    OWN_DIRS.iter().any(|own| Path::new(own).starts_with(path) || (path.starts_with(own) && !own.ends_with("/tmp")))
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let line = BufReader::new(std::fs::File::open(script).ok()?.take(256)).lines().next()?.ok()?;
    Some(line.strip_prefix("#!")?.split_whitespace().next()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_check_without_a_network_is_told_to_ask_for_one() {
        let env = Env::capture(&[]).unwrap();
        let mounts = Mounts::plan(&env, &[], &[]);
        let explain =
            |reach, output| Circumstances { env: &env, mounts: &mounts, reach, has_proxy: false }.explain(output);
        for output in ["getaddrinfo EAI_AGAIN registry.npmjs.org", "port 5432 failed: Connection refused"] {
            assert!(explain(Reach::Nothing, output).unwrap().contains("`supervisor trust`"));
            assert_eq!(explain(Reach::Host, output), None);
        }
        assert_eq!(explain(Reach::Nothing, "expected 200, got 401"), None);
    }
}
