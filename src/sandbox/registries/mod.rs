//! The user's mirrors, proxies and certificates for each package manager, rewritten for a sandbox.
//!
//! Only listed settings pass: the rest can hold a secret, or name a place or a program that is not there.

mod formats;
mod sieve;
mod tools;

use std::path::{Path, PathBuf};

use crate::config::Credentials;
use crate::os::env::is_listed;
use crate::os::{Env, Vars};
use sieve::{Found, SettingsFilter};

/// Passed as they are named.
const VARIABLES: &[&str] = &[
    "CARGO_REGISTRIES_*_INDEX",
    "CARGO_REGISTRIES_*_PROTOCOL",
    "CARGO_REGISTRY_DEFAULT",
    "CARGO_NET_*",
    "CARGO_HTTP_*",
    "RUSTUP_DIST_SERVER",
    "COREPACK_NPM_REGISTRY",
    "COREPACK_INTEGRITY_KEYS",
    "YARN_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "YARN_HTTPS_CA_FILE_PATH",
    "NODEJS_ORG_MIRROR",
    "GOPROXY",
    "GONOPROXY",
    "GOPRIVATE",
    "GOSUMDB",
    "GONOSUMDB",
    "GOINSECURE",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "CONDA_CHANNEL_ALIAS",
    "CONDA_SSL_VERIFY",
    "MAMBA_SSL_VERIFY",
];

/// These tools take each key of their files as a variable too.
const PREFIXED: [(&str, &[&str]); 3] = [("npm-config-", tools::NPM), ("pip-", tools::PIP), ("uv-", tools::UV)];

/// All that is read here, of which most stays outside.
pub fn variables() -> Vec<&'static str> {
    [VARIABLES, &["npm_config_*", "NPM_CONFIG_*", "PIP_*", "UV_*", "CARGO_REGISTRIES_*", "GOENV", "CONDARC"]].concat()
}

/// As the sandbox sees them.
pub struct Places<'a> {
    pub settings: &'a Path,
    pub caches: &'a Path,
    pub work: &'a Path,
}

#[derive(Default)]
pub struct Registries {
    pub vars: Vars,
    /// These can hold credentials, so they must not outlast the sandbox.
    pub files: Vec<(PathBuf, String)>,
    /// For the sandbox's home, where a tool looks nowhere else. None holds a credential.
    pub home_files: Vec<(&'static str, String)>,
    /// Files that a sandbox might see as they are, and whose place ours take.
    pub superseded: Vec<PathBuf>,
    pub found: Found,
}

struct Reader<'a> {
    env: &'a Env,
    places: Places<'a>,
    sieve: SettingsFilter<'a>,
    made: Registries,
}

impl Registries {
    pub fn read(env: &Env, places: Places, granted: &Credentials, shares_network: bool) -> Self {
        let sieve = SettingsFilter { env, granted: &granted.hosts, shares_network, found: Found::default() };
        let mut reader = Reader { env, places, sieve, made: Self::default() };
        // First those whose files can stay on disk, and so get no credentials.
        reader.sieve.granted = &[];
        let cargo = reader.cargo();
        reader.node_alternatives();
        reader.version_managers();
        reader.pyenv();
        reader.sieve.granted = &granted.hosts;
        reader.pip();
        reader.uv();
        reader.go();
        reader.conda();
        reader.netrc();
        reader.variables();
        reader.npm();
        reader.cargo_tokens(&cargo);
        for (name, value) in env.pick(&granted.env.iter().map(String::as_str).collect::<Vec<_>>()) {
            reader.made.vars.insert(name, reader.sieve.secret(&value));
        }
        if reader.made.vars.keys().any(|name| is_listed(name, &["CARGO_REGISTRIES_*_TOKEN"])) {
            reader.made.vars.insert("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS".to_owned(), "cargo:token".to_owned());
        }
        Self { found: reader.sieve.found, ..reader.made }
    }

    /// `output` without the credentials that were passed.
    pub fn redacted<'a>(&self, output: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        // A very short value is a placeholder, and replacing it would only garble the text.
        let mut secrets = self.found.secrets.iter().filter(|secret| secret.len() >= 8).peekable();
        if secrets.peek().is_none() {
            return output.into();
        }
        let text = String::from_utf8_lossy(output).into_owned();
        secrets.fold(text, |text, secret| text.replace(secret, "[redacted]")).into_bytes().into()
    }
}

impl Reader<'_> {
    fn variables(&mut self) {
        for (name, value) in self.env.pick(&variables()) {
            let key = name.to_lowercase().replace('_', "-");
            let is_key =
                |(prefix, keys): &(&str, &[&str])| key.strip_prefix(prefix).is_some_and(|it| is_listed(it, keys));
            if is_listed(&name, VARIABLES) || PREFIXED.iter().any(is_key) {
                self.set(&name, &key, &value);
            }
        }
    }

    fn set(&mut self, variable: &str, key: &str, value: &str) {
        self.made.vars.extend(self.sieve.pass(key, value).map(|value| (variable.to_owned(), value)));
    }

    /// Puts a file among the settings, unless it is empty, and has `variable` lead to it.
    fn give(&mut self, variable: &str, path: &str, content: String) {
        let (dir, file) = (self.places.settings, self.places.settings.join(path));
        let value =
            if variable == tools::XDG { format!("{}:/etc/xdg", dir.display()) } else { file.display().to_string() };
        if !content.is_empty() {
            self.made.vars.insert(variable.to_owned(), value);
            self.made.files.push((file, content));
        }
    }

    /// The text of each of `paths` that exists.
    fn texts(&mut self, paths: impl IntoIterator<Item = Option<PathBuf>>) -> Vec<String> {
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path).ok()?;
            self.made.superseded.push(path);
            Some(crate::text::as_typed(&text))
        };
        paths.into_iter().flatten().filter_map(read).collect()
    }
}
