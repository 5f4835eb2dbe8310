//! What a sandbox sees of the host, read-only: one table of what is shown, and one of what never is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::linux::is_sandboxs_own;
use crate::os::{self, Env, Vars, real_path};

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
    ("", "~/.conda/envs"),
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
    ("GIT_SSL_CAINFO", ""),
    ("GIT_SSL_CAPATH", ""),
    ("AWS_CA_BUNDLE", ""),
    ("NIX_SSL_CERT_FILE", ""),
];

/// Variables that choose a version within a toolchain.
pub(super) const SELECTORS: &[&str] = &["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];

/// Hidden even when they lie within something that is shown: the variable that can move each, if any, and its usual
/// place, if any. Both are hidden, since a file can be left from before the move.
const CREDENTIALS: &[(&str, &str)] = &[
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("", "~/.claude.json"),
    ("CODEX_HOME", "~/.codex"),
    ("", "~/.gemini"),
    ("COPILOT_HOME", "~/.copilot"),
    ("", "~/.local/share/opencode"),
    ("SSH_AUTH_SOCK", "~/.ssh"),
    ("GNUPGHOME", "~/.gnupg"),
    ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws"),
    ("AZURE_CONFIG_DIR", "~/.azure"),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud"),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("KUBECONFIG", "~/.kube"),
    ("DOCKER_CONFIG", "~/.docker"),
    ("NETRC", "~/.netrc"),
    ("NPM_CONFIG_USERCONFIG", "~/.npmrc"),
    ("GH_CONFIG_DIR", "~/.config/gh"),
    ("", "~/.config/tea"),
    ("", "~/.git-credentials"),
    ("", "~/.config/git/credentials"),
    ("", "~/.pypirc"),
    ("", "~/.local/share/uv/credentials"),
    ("", "~/.config/pnpm"),
    ("", "~/.local/share/keyrings"),
    ("PASSWORD_STORE_DIR", "~/.password-store"),
    ("XDG_RUNTIME_DIR", ""),
];

/// In the user's runtime directory, the sockets that would run a program for a caller, or give it their keys.
const RUNTIME_CONTROLS: &[&str] = &["bus", "systemd", "gnupg", "keyring", "gcr"];

/// Each takes three of bubblewrap's 9,000 arguments.
const MOST_NEIGHBOURS: usize = 500;

pub fn variables() -> impl Iterator<Item = &'static str> {
    let named = TOOLCHAINS.iter().chain(CREDENTIALS).map(|(variable, _)| *variable);
    named
        .filter(|variable| !variable.is_empty())
        .chain(SELECTORS.iter().copied())
        .chain(["CONDA_EXE", "MAMBA_ROOT_PREFIX"])
}

/// Where each would be, with the variable that names it.
pub(super) fn toolchains(env: &Env) -> impl Iterator<Item = (&'static str, PathBuf)> {
    TOOLCHAINS.iter().map(|(variable, usual)| (*variable, env.path(variable).unwrap_or_else(|| env.usual(usual))))
}

/// Conda's own installation, which holds its other environments, and the active one.
pub fn conda_prefixes(env: &Env) -> impl Iterator<Item = PathBuf> + use<> {
    let of_program = env.path("CONDA_EXE").and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let usual = ["~/miniconda3", "~/anaconda3", "~/miniforge3"].map(|dir| env.expand(dir));
    let all = usual.into_iter().chain(of_program).chain(env.path("MAMBA_ROOT_PREFIX")).chain(env.path("CONDA_PREFIX"));
    all.filter(|prefix| prefix.join("conda-meta").is_dir() || prefix.join("envs").is_dir())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Shown,
    Hidden,
    /// Hidden, and so is everything in it that is not an agent's own installation.
    Secret,
}

#[derive(Clone)]
pub struct Mounts {
    /// By real path, so that parents sort before their children.
    rules: BTreeMap<PathBuf, Visibility>,
    /// The links on the way to what is shown, each with the real path that it leads to.
    links: BTreeMap<PathBuf, PathBuf>,
    home: PathBuf,
    /// Hidden whole, though it also has the sockets of the user's own databases and containers.
    runtime_dir: Option<PathBuf>,
    pub vars: Vars,
}

impl Mounts {
    /// `private` is the user's checkouts and git directory; `read` is what the user asked to show.
    pub fn plan(env: &Env, private: &[PathBuf], read: &[String]) -> Self {
        let home = real_path(&env.home());
        let vars = env.pick(SELECTORS);
        let runtime_dir = env.path("XDG_RUNTIME_DIR").map(|dir| real_path(&dir));
        let mut mounts = Self { rules: BTreeMap::new(), links: BTreeMap::new(), home: home.clone(), runtime_dir, vars };
        let secrets = secrets(env).chain(private.iter().cloned()).chain(private_in_etc());
        mounts.rules.extend(secrets.map(|path| (real_path(&path), Visibility::Secret)));
        // A home directory that is itself a checkout must not take the toolchains with it.
        mounts.rules.insert(home, Visibility::Hidden);

        for path in SYSTEM {
            mounts.show(Path::new(path));
        }
        for (variable, path) in toolchains(env) {
            if mounts.show_narrow(&path) && !variable.is_empty() {
                mounts.vars.insert(variable.to_string(), path.to_string_lossy().into_owned());
            }
        }
        for prefix in conda_prefixes(env) {
            mounts.show_narrow(&prefix);
        }
        let path: Vec<_> = env.search_path().filter(|dir| mounts.show_narrow(dir)).collect();
        // A program that is only linked from there comes alone, without what lies around it.
        let dirs: BTreeSet<_> = path.iter().map(|dir| real_path(dir)).collect();
        let programs: Vec<_> = dirs.iter().flat_map(|dir| linked_programs(dir)).collect();
        for program in &programs {
            mounts.show(program);
        }
        // But conda's programs find their libraries beside their own directory.
        let homes_of_programs = programs.iter().filter_map(|program| Some(real_path(program).parent()?.to_owned()));
        for dir in dirs.iter().cloned().chain(homes_of_programs) {
            if let Some(prefix) = dir.parent().filter(|prefix| prefix.join("conda-meta").is_dir()) {
                mounts.show_narrow(prefix);
            }
        }
        let path = path.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(":");
        mounts.vars.insert("PATH".to_owned(), path);
        for path in read {
            mounts.show(&env.expand(path));
        }
        mounts
    }

    /// The nearest rule for a directory above `path`.
    pub fn around(&self, path: &Path) -> Option<Visibility> {
        path.ancestors().skip(1).find_map(|parent| self.rules.get(parent).copied())
    }

    pub fn visibility(&self, path: &Path) -> Visibility {
        real_path(path).ancestors().find_map(|it| self.rules.get(it).copied()).unwrap_or(Visibility::Hidden)
    }

    fn is_secret(&self, path: &Path) -> bool {
        real_path(path).ancestors().any(|it| self.rules.get(it) == Some(&Visibility::Secret))
    }

    /// Whether it is neither ours, nor tmux's, nor a keeper of credentials.
    pub fn may_share_socket(&self, socket: &Path) -> bool {
        let socket = real_path(socket);
        let mut secrets = socket.ancestors().filter(|it| self.rules.get(*it) == Some(&Visibility::Secret));
        let is_docker_desktops = |dir: &Path| dir == self.home.join(".docker");
        let runs_any_program = |dir: &PathBuf| RUNTIME_CONTROLS.iter().any(|it| socket.starts_with(dir.join(it)));
        secrets.all(|dir| Some(dir) == self.runtime_dir.as_deref() || is_docker_desktops(dir))
            && !self.runtime_dir.as_ref().is_some_and(runs_any_program)
    }

    /// Lets what `read` shows be found from `work` by the same relative path as from the user's `checkout`.
    pub fn link_neighbours(&mut self, read: &[PathBuf], checkout: &Path, work: &Path) {
        // `..` leads from the root to the root.
        let insides = work.ancestors().skip(1).chain(std::iter::repeat(Path::new("/")));
        for (outside, inside) in checkout.ancestors().skip(1).zip(insides) {
            for neighbour in read.iter().flat_map(|path| entries_towards(outside, path)) {
                let link = inside.join(neighbour.file_name().unwrap_or_default());
                let is_taken = is_sandboxs_own(&link) || link.symlink_metadata().is_ok();
                if !is_taken && !checkout.starts_with(&neighbour) && !self.is_secret(&neighbour) {
                    self.links.entry(link).or_insert(neighbour);
                }
            }
        }
    }

    /// Showing one of these would show everything.
    fn is_too_wide(&self, dir: &Path) -> bool {
        let dir = real_path(dir);
        [&self.home, Path::new("/tmp"), Path::new("/run")].iter().any(|it| it.starts_with(&dir))
    }

    /// Whether all of `dir`, a real path, can be shown elsewhere, where nothing in it would be covered.
    pub fn is_harmless(&self, dir: &Path) -> bool {
        let holds_secret =
            self.rules.iter().any(|(path, visibility)| *visibility == Visibility::Secret && path.starts_with(dir));
        !holds_secret && !self.is_secret(dir) && !self.is_too_wide(dir)
    }

    fn show(&mut self, path: &Path) -> bool {
        !self.is_secret(path) && self.show_anyway(path)
    }

    /// For a path that the user gave to some tool, and not to us.
    pub fn show_narrow(&mut self, path: &Path) -> bool {
        path.exists() && !self.is_too_wide(path) && self.show(path)
    }

    pub fn show_anyway(&mut self, path: &Path) -> bool {
        let Some(target) = path.canonicalize().ok().filter(|_| path.is_absolute()) else { return false };
        self.keep_links_to(path);
        self.rules.insert(target, Visibility::Shown);
        true
    }

    fn keep_links_to(&mut self, path: &Path) {
        // A trailing slash would make a link pass for its directory.
        for step in path.components().as_path().ancestors() {
            let (Ok(destination), Some(parent), Some(name)) = (step.read_link(), step.parent(), step.file_name())
            else {
                continue;
            };
            let parent = real_path(parent);
            if self.links.insert(parent.join(name), real_path(step)).is_none() {
                self.keep_links_to(&parent.join(destination));
            }
        }
    }

    /// Parents come before their children.
    pub fn rules(&self) -> &BTreeMap<PathBuf, Visibility> {
        &self.rules
    }

    pub fn links(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.links
    }
}

/// The entry of `dir` that leads to `path`, or all of them if `path` holds `dir`.
fn entries_towards(dir: &Path, path: &Path) -> Vec<PathBuf> {
    if dir.starts_with(path) {
        return dir.read_dir().into_iter().flatten().flatten().take(MOST_NEIGHBOURS).map(|it| it.path()).collect();
    }
    Vec::from_iter(path.ancestors().find(|step| step.parent() == Some(dir)).map(Path::to_owned))
}

/// Less the hundreds whose links stay within the system's directories, since following those is slow.
fn linked_programs(dir: &Path) -> BTreeSet<PathBuf> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink())).map(|entry| entry.path());
    let leads_away = |link: &PathBuf| match link.read_link() {
        Ok(sibling) if sibling.parent() == Some(Path::new("")) => false,
        Ok(next)
            if next.starts_with("/etc/alternatives") || link.with_file_name("").join(&next).starts_with("/usr") =>
        {
            !real_path(link).starts_with("/usr")
        }
        _ => true,
    };
    links
        .filter(leads_away)
        .filter(|link| link.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0))
        .collect()
}

fn secrets(env: &Env) -> impl Iterator<Item = PathBuf> {
    let listed = CREDENTIALS
        .iter()
        .flat_map(|(variable, usual)| [env.path(variable), Some(env.expand(usual)), Some(env.usual(usual))]);
    let cargo = [env.dir("CARGO_HOME", ".cargo"), env.expand("~/.cargo")];
    let cargo = cargo.into_iter().flat_map(|dir| [dir.join("credentials"), dir.join("credentials.toml")]);
    let tmux = env.path("TMUX_TMPDIR").unwrap_or("/tmp".into());
    let tmux = tmux.join(format!("tmux-{}", crate::os::user_id()));
    let tmux_socket = env.get("TMUX").and_then(|value| value.split(',').next()).map(PathBuf::from);
    let all = listed.flatten().chain(cargo).chain([env.state_dir(), env.config_dir(), tmux]).chain(tmux_socket);
    all.filter(|path| path.is_absolute())
}

/// What we may read, and not everyone. A sandbox has our rights, so permissions would not protect it.
fn private_in_etc() -> Vec<PathBuf> {
    let mut private = Vec::new();
    let is_public = |entry: &walkdir::DirEntry| {
        let Ok(status) = entry.path().symlink_metadata() else { return false };
        let is_public = status.mode() & 0o004 != 0;
        if !is_public && could_leak(entry.path(), &status) {
            private.push(entry.path().to_owned());
        }
        is_public
    };
    // The filter does the collecting, and keeps the walk out of private directories.
    for _ in walkdir::WalkDir::new("/etc").into_iter().filter_entry(is_public) {}
    private
}

/// Covering anything else would only make each sandbox slower to start.
fn could_leak(path: &Path, status: &Metadata) -> bool {
    status.uid() == os::user_id() || os::has_any_access(path)
}

#[test]
fn a_private_file_of_ours_is_covered_while_it_is_empty_or_closed_to_us_too() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for mode in [0o600, 0] {
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        assert!(could_leak(file.path(), &file.path().metadata().unwrap()));
    }
}
