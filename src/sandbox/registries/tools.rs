//! Where each package manager keeps its settings, and how they are rewritten.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use toml::{Table, Value};
use url::{Position, Url};

use super::filter::{Found, SettingsFilter};
use super::keys::{CONDA, NPM, PIP, UV, VARIABLES, XDG};
use super::reader::Reader;
use super::{Places, Registries, formats};
use crate::config::Credentials;
use crate::os::Env;
use crate::os::{is_listed, real_path};
use crate::sandbox::network::Endpoint;

impl Registries {
    pub fn read(env: &Env, places: Places, granted: &Credentials, shares_network: bool) -> Self {
        let filter = SettingsFilter { env, granted: &granted.hosts, shares_network, found: Found::default() };
        let mut reader = Reader { env, places, filter, made: Self::default() };
        // First those whose files can stay on disk, and so get no credentials.
        reader.filter.granted = &[];
        let cargo = reader.cargo();
        reader.node_alternatives();
        reader.version_managers();
        reader.pyenv();
        reader.filter.granted = &granted.hosts;
        reader.pip();
        reader.uv();
        reader.go();
        reader.conda();
        reader.netrc();
        reader.variables();
        reader.npm();
        reader.cargo_tokens(&cargo);
        for (name, value) in env.pick(&granted.env.iter().map(String::as_str).collect::<Vec<_>>()) {
            reader.made.vars.insert(name, reader.filter.secret(&value));
        }
        if reader.made.vars.keys().any(|name| is_listed(name, &["CARGO_REGISTRIES_*_TOKEN"])) {
            reader.made.vars.insert("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS".to_owned(), "cargo:token".to_owned());
        }
        Self { found: reader.filter.found, ..reader.made }
    }
}

impl Reader<'_> {
    fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.env.expand(path))
    }

    /// Gives the settings as they were, tokens and all.
    fn cargo(&mut self) -> Table {
        let home = self.env.dir("CARGO_HOME", ".cargo");
        let texts = self.texts(["config.toml", "config"].map(|name| Some(home.join(name))));
        let config = formats::tables(texts, &["source", "registries", "registry", "net", "http"]);
        let passed = self.filter.pass_table(
            config.clone(),
            &["token", "secret-key*", "credential-provider", "global-credential-providers"],
        );
        self.made.files.push((self.places.caches.of("cargo").join("config.toml"), passed.to_string()));
        config
    }

    fn cargo_tokens(&mut self, config: &Table) {
        if self.filter.granted.is_empty() {
            return;
        }
        let home = self.env.dir("CARGO_HOME", ".cargo");
        let stored = self.texts(["credentials.toml", "credentials"].map(|name| Some(home.join(name))));
        let mut settings = BTreeMap::new();
        for table in [config, &formats::tables(stored, &["registries"])] {
            for (name, registry) in table.get("registries").and_then(Value::as_table).into_iter().flatten() {
                for (key, value) in registry.as_table().into_iter().flatten() {
                    let variable = format!("CARGO_REGISTRIES_{name}_{key}").to_uppercase().replace('-', "_");
                    settings.extend(value.as_str().map(|value| (variable, value.to_owned())));
                }
            }
        }
        settings.extend(self.env.pick(&["CARGO_REGISTRIES_*"]));
        for (variable, token) in &settings {
            let index = variable.strip_suffix("_TOKEN").and_then(|it| settings.get(&format!("{it}_INDEX")));
            if index.and_then(|url| Endpoint::of_url(url)).is_some_and(|it| self.filter.grants(&it.to_string())) {
                self.made.vars.insert(variable.clone(), self.filter.secret(token));
            }
        }
    }

    fn npm(&mut self) {
        let named = |name: &str| self.env.path(name).or(self.env.path(&name.to_lowercase()));
        let of_node =
            self.env.find_program("node").and_then(|it| Some(real_path(&it).parent()?.with_file_name("etc/npmrc")));
        let global = named("NPM_CONFIG_GLOBALCONFIG").or(of_node);
        let own = named("NPM_CONFIG_USERCONFIG").or(self.in_home("~/.npmrc"));
        let text = self.texts([Some("/etc/npmrc".into()), global, own]).join("\n");
        let mut passed = String::new();
        for (name, value) in self.made.vars.clone() {
            if is_listed(&name.to_lowercase(), &["npm_config_*registry", "yarn_registry"]) {
                let url = self.without_npm_login(value, &mut passed);
                self.made.vars.insert(name, url);
            }
        }
        for (key, value) in formats::pairs(&text, '=') {
            // A login is like `//npm.example.com/path/:_authToken`.
            let value = match key.strip_prefix("//").and_then(|rest| rest.split('/').next()) {
                Some(host) if !self.filter.grants(host.split(":_").next().unwrap_or(host)) => None,
                Some(_) if key.contains(":_") => Some(self.filter.secret(value)),
                Some(_) => Some(value.to_owned()),
                None if is_listed(key, NPM) => {
                    self.filter.pass(key, value).map(|it| self.without_npm_login(it, &mut passed))
                }
                None => None,
            };
            passed.extend(value.map(|value| format!("{key}=\"{value}\"\n")));
        }
        self.give("NPM_CONFIG_USERCONFIG", "npmrc", passed);
    }

    /// npm keeps whole URLs in its cache, so a login in one becomes a line of `npmrc`.
    fn without_npm_login(&mut self, value: String, npmrc: &mut String) -> String {
        let Some(url) = Url::parse(&value).ok().filter(|url| !url.username().is_empty()) else { return value };
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = self.filter.secret(&STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
        *npmrc += &format!("//{}/:_auth=\"{login}\"\n", &url[Position::BeforeHost..Position::AfterPort]);
        format!("{}://{}", url.scheme(), &url[Position::BeforeHost..])
    }

    /// The variables that would move their caches make npm complain, or break the other kind of Yarn.
    fn node_alternatives(&mut self) {
        let [store, cache, classic] = ["pnpm/store", "pnpm/cache", "yarn/classic"].map(|it| self.places.caches.of(it));
        let pnpm = format!("store-dir={}\ncache-dir={}\n", store.display(), cache.display());
        let mut yarn = format!("--cache-folder \"{}\"\n", classic.display());
        for (key, value) in formats::pairs(&self.texts([self.in_home("~/.yarnrc")]).concat(), ' ') {
            let value = is_listed(key, NPM).then(|| self.filter.pass(key, value)).flatten();
            let quotes = if matches!(value.as_deref(), Some("true" | "false")) { "" } else { "\"" };
            yarn.extend(value.map(|value| format!("\"{key}\" {quotes}{value}{quotes}\n")));
        }
        self.made.home_files.extend([(".config/pnpm/rc", pnpm), (".yarnrc", yarn)]);

        for block in formats::blocks(&self.texts([self.in_home("~/.yarnrc.yml")]).concat()) {
            match formats::pairs(&block, ':').next() {
                Some(("npmRegistryServer", value)) => self.set("YARN_NPM_REGISTRY_SERVER", "registry", value),
                Some(("httpsCaFilePath", value)) => self.set("YARN_HTTPS_CA_FILE_PATH", "cafile", value),
                _ => {}
            }
        }
    }

    fn pip(&mut self) {
        let system = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"].map(|path| Some(path.into()));
        let own = [self.in_home("~/.pip/pip.conf"), Some(self.env.usual("~/.config/pip/pip.conf"))];
        let texts = self.texts(system.into_iter().chain(own).chain([self.env.path("PIP_CONFIG_FILE")]));
        let mut sections: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (section, key, value) in texts.iter().flat_map(|text| formats::ini(text)) {
            if let Some(value) = is_listed(&key, PIP).then(|| self.filter.pass(&key, &value)).flatten() {
                sections.entry(section).or_default().insert(key, value);
            }
        }
        let mut passed = String::new();
        for (section, entries) in sections {
            passed += &format!("{section}\n");
            passed.extend(entries.iter().map(|(key, value)| format!("{key} = {value}\n")));
        }
        self.give(XDG, "pip/pip.conf", passed);
    }

    fn uv(&mut self) {
        let own = self.env.path("UV_CONFIG_FILE").unwrap_or(self.env.usual("~/.config/uv/uv.toml"));
        let texts = self.texts(["/etc/uv/uv.toml".into(), own].map(Some));
        let mut config = formats::tables(texts, &[UV, &["pip"]].concat());
        if let Some(Value::Table(pip)) = config.get_mut("pip") {
            pip.retain(|key, _| is_listed(key, UV));
        }
        let passed = self.filter.pass_table(config, &["publish-url"]);
        self.give(XDG, "uv/uv.toml", passed.to_string());
    }

    fn go(&mut self) {
        let file = self.env.path("GOENV").unwrap_or(self.env.usual("~/.config/go/env"));
        for (name, value) in formats::pairs(&self.texts([Some(file)]).concat(), '=') {
            if is_listed(name, VARIABLES) {
                self.set(name, name, value);
            }
        }
    }

    fn conda(&mut self) {
        let of_prefixes = crate::sandbox::visibility::conda_prefixes(self.env).map(|it| Some(it.join(".condarc")));
        let own = [self.in_home("~/.condarc"), self.in_home("~/.mambarc"), self.env.path("CONDARC")];
        let mut passed = BTreeMap::new();
        for block in self.texts(of_prefixes.chain(own)).iter().flat_map(|text| formats::blocks(text)) {
            // Anaconda's tokens are in the path, as in `/t/TOKEN/channel`.
            let mut pieces = block.split("/t/");
            let start = pieces.next().unwrap_or_default().to_owned();
            let block = pieces.fold(start, |all, it| all + it.trim_start_matches(|c: char| !"/\n'\"".contains(c)));
            if let Some((key, value)) = block.split_once(':').filter(|(key, _)| is_listed(key, CONDA)) {
                passed.extend(self.filter.pass(key, value).map(|value| (key.to_owned(), format!("{key}:{value}\n"))));
            }
        }
        self.give("CONDARC", ".condarc", passed.into_values().collect());
    }

    /// For pip, uv and Go.
    fn netrc(&mut self) {
        let file = self.env.path("NETRC").or(self.in_home("~/.netrc")).filter(|_| !self.filter.granted.is_empty());
        let mut passed = String::new();
        for [host, login, password] in formats::netrc(&self.texts([file]).concat()) {
            if self.filter.grants(host) {
                passed += &format!("machine {host} login {login} password {}\n", self.filter.secret(password));
            }
        }
        self.give("NETRC", "netrc", passed);
    }

    /// After `pip install`, pyenv would fail the command for being unable to write new shims.
    fn pyenv(&mut self) {
        if self.env.dir("PYENV_ROOT", ".pyenv").is_dir() {
            let hooks = self.places.settings.join("pyenv.d");
            let hook = "pyenv-rehash() { :; }; export -f pyenv-rehash\n";
            self.made.files.push((hooks.join("exec/no-rehash.bash"), hook.to_owned()));
            self.made.vars.insert("PYENV_HOOK_PATH".to_owned(), hooks.display().to_string());
        }
    }

    /// Their shims find no program without the versions that the user chose.
    fn version_managers(&mut self) {
        let versions = std::fs::read_to_string(self.env.expand("~/.tool-versions"));
        self.made.home_files.extend(versions.map(|text| (".tool-versions", text)));
        let config = std::fs::read_to_string(self.env.usual("~/.config/mise/config.toml"));
        let tools = self.filter.pass_table(formats::tables(Vec::from_iter(config), &["tools"]), &["install_env"]);
        self.give("MISE_GLOBAL_CONFIG_FILE", "mise.toml", tools.to_string());
        self.made.vars.insert("MISE_TRUSTED_CONFIG_PATHS".to_owned(), self.places.work.display().to_string());
    }
}
