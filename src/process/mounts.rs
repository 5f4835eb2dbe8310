//! What a sandbox sees of the host, read-only: one table of what is shown, and one of what never is.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::env::real;
use super::{Env, Vars};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/etc/resolv.conf",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/sys/devices/system/cpu",
];

/// Toolchains and certificates: the variable that names each, if any, and where it is by default, if anywhere.
/// The variable is set inside, where the home directory is another.
const TOOLCHAINS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", "~/.rustup"),
    ("PYENV_ROOT", "~/.pyenv"),
    ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python"),
    ("", "~/.local/share/uv/tools"),
    ("", "~/.local/share/pipx/venvs"),
    ("", "~/.local/pipx/venvs"),
    ("VIRTUAL_ENV", ""),
    ("CONDA_PREFIX", ""),
    ("NVM_DIR", "~/.nvm"),
    ("FNM_DIR", "~/.local/share/fnm"),
    ("VOLTA_HOME", "~/.volta"),
    ("", "~/.npm-global/lib/node_modules"),
    ("", "~/.local/lib/node_modules"),
    ("MISE_DATA_DIR", "~/.local/share/mise"),
    ("ASDF_DATA_DIR", "~/.asdf"),
    ("RBENV_ROOT", "~/.rbenv"),
    ("GOROOT", ""),
    ("JAVA_HOME", ""),
    ("", "~/.sdkman/candidates"),
    ("DOTNET_ROOT", ""),
    ("", "~/.ghcup"),
    ("SSL_CERT_FILE", ""),
    ("SSL_CERT_DIR", ""),
    ("NODE_EXTRA_CA_CERTS", ""),
    ("REQUESTS_CA_BUNDLE", ""),
    ("CURL_CA_BUNDLE", ""),
];

/// Variables that choose a version within a toolchain.
const SELECTORS: &[&str] = &["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];

/// Hidden even when they lie within something that is shown.
const CREDENTIALS: &[&str] = &[
    "~/.ssh",
    "~/.gnupg",
    "~/.aws",
    "~/.azure",
    "~/.kube",
    "~/.docker",
    "~/.netrc",
    "~/.git-credentials",
    "~/.npmrc",
    "~/.pypirc",
    "~/.claude.json",
    "~/.config/gh",
    "~/.config/gcloud",
    "~/.config/git/credentials",
    "~/.local/share/keyrings",
    "~/.password-store",
];

pub fn variables() -> impl Iterator<Item = &'static str> {
    let named = TOOLCHAINS.iter().map(|(variable, _)| *variable).filter(|variable| !variable.is_empty());
    named.chain(SELECTORS.iter().copied()).chain(["CARGO_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"])
}

#[derive(Clone, Copy, PartialEq)]
enum Sight {
    Shown,
    Hidden,
    /// Hidden, and so is everything in it that is not an agent's own installation.
    Secret,
}

#[derive(Clone)]
pub struct Mounts {
    /// By real path, so that parents sort before their children.
    rules: BTreeMap<PathBuf, Sight>,
    /// Other names that lead to what is shown.
    links: BTreeMap<PathBuf, PathBuf>,
    pub vars: Vars,
}

impl Mounts {
    /// `private` is the user's checkouts and git directory; `read` is what the user asked to show.
    pub fn plan(env: &Env, private: &[PathBuf], read: &[String]) -> Self {
        let mut mounts = Self { rules: BTreeMap::new(), links: BTreeMap::new(), vars: env.pick(SELECTORS) };
        let secrets = secrets(env).chain(private.iter().cloned()).chain(private_in_etc());
        mounts.rules.extend(secrets.map(|path| (real(&path), Sight::Secret)));
        let home = real(&env.home());
        // A home directory that is itself a checkout must not take the toolchains with it.
        mounts.rules.insert(home.clone(), Sight::Hidden);
        // Showing one of these would show everything.
        let is_too_wide =
            |dir: &Path| [&home, Path::new("/tmp"), Path::new("/run")].iter().any(|it| it.starts_with(real(dir)));

        for path in SYSTEM {
            mounts.show(Path::new(path));
        }
        for (variable, default) in TOOLCHAINS {
            let path = env.path(variable).unwrap_or_else(|| env.expand(default));
            if path.is_absolute() && !is_too_wide(&path) && mounts.show(&path) && !variable.is_empty() {
                mounts.vars.insert(variable.to_string(), path.to_string_lossy().into_owned());
            }
        }
        let path: Vec<_> = env.search_path().filter(|dir| !is_too_wide(dir) && mounts.show(dir)).collect();
        let path = path.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(":");
        mounts.vars.insert("PATH".to_owned(), path);
        for path in read {
            mounts.show(&env.expand(path));
        }
        mounts
    }

    /// The nearest rule for a directory above `path`.
    fn around(&self, path: &Path) -> Option<Sight> {
        path.ancestors().skip(1).find_map(|parent| self.rules.get(parent).copied())
    }

    fn show(&mut self, path: &Path) -> bool {
        let is_secret = real(path).ancestors().any(|it| self.rules.get(it) == Some(&Sight::Secret));
        !is_secret && self.show_anyway(path)
    }

    pub fn show_anyway(&mut self, path: &Path) -> bool {
        let Some(target) = path.canonicalize().ok().filter(|_| path.is_absolute()) else { return false };
        if target != path {
            self.links.insert(path.components().collect(), target.clone());
        }
        self.rules.insert(target, Sight::Shown);
        true
    }

    /// The arguments for bubblewrap.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = Vec::new();
        let mut push = |flag: &str, paths: &[&Path]| {
            arguments.push(flag.into());
            arguments.extend(paths.iter().map(OsString::from));
        };
        let mut covers = Vec::new();
        for (path, sight) in &self.rules {
            match (*sight == Sight::Shown, self.around(path) == Some(Sight::Shown)) {
                (true, false) => push("--ro-bind", &[path, path]),
                (false, true) if path.is_dir() => {
                    push("--tmpfs", &[path]);
                    covers.push(path);
                }
                (false, true) if path.exists() => push("--ro-bind", &[Path::new("/dev/null"), path]),
                _ => {}
            }
        }
        for (link, target) in &self.links {
            let is_under_a_link = link.ancestors().skip(1).any(|parent| self.links.contains_key(parent));
            if !is_under_a_link && self.around(link) != Some(Sight::Shown) && !link.iter().any(|part| part == "..") {
                push("--symlink", &[target, link]);
            }
        }
        covers.into_iter().for_each(|cover| push("--remount-ro", &[cover]));
        arguments
    }
}

fn secrets(env: &Env) -> impl Iterator<Item = PathBuf> {
    let cargo = env.dir("CARGO_HOME", ".cargo");
    let tmux = env.path("TMUX_TMPDIR").unwrap_or("/tmp".into());
    let always = [
        env.state_dir(),
        env.config_dir(),
        env.dir("CLAUDE_CONFIG_DIR", ".claude"),
        env.dir("CODEX_HOME", ".codex"),
        cargo.join("credentials"),
        cargo.join("credentials.toml"),
        tmux.join(format!("tmux-{}", rustix::process::getuid().as_raw())),
    ];
    let tmux_socket = env.get("TMUX").and_then(|value| value.split(',').next()).map(PathBuf::from);
    let named = ["XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "GNUPGHOME"].map(|variable| env.path(variable));
    let credentials = CREDENTIALS.iter().map(|path| env.expand(path));
    credentials.chain(always).chain(named.into_iter().flatten()).chain(tmux_socket)
}

/// What not everyone may read. A sandbox that root starts owns these files, so permissions would not protect them.
fn private_in_etc() -> Vec<PathBuf> {
    let mut private = Vec::new();
    let is_public = |entry: &walkdir::DirEntry| {
        let is_public = entry.path().symlink_metadata().is_ok_and(|metadata| metadata.mode() & 0o004 != 0);
        private.extend((!is_public).then(|| entry.path().to_owned()));
        is_public
    };
    walkdir::WalkDir::new("/etc").into_iter().filter_entry(is_public).for_each(drop);
    private
}
