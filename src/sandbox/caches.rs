//! Package caches: a sandbox's own, laid over the user's, which are never written to.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::visibility::Mounts;
use super::{Reach, SandboxDirs};
use crate::Result;
use crate::os::{Env, SafeDir, Vars, real_path};

/// Each cache's place among a sandbox's; then the variable that moves the user's, its place under that, and where it
/// usually is. What lies between them, such as Cargo's settings and npm's logs, goes with the sandbox.
const CACHES: &[(&str, &str, &str, &str)] = &[
    ("cargo/registry", "CARGO_HOME", "registry", "~/.cargo/registry"),
    ("cargo/git", "CARGO_HOME", "git", "~/.cargo/git"),
    ("npm/_cacache", "npm_config_cache", "_cacache", "~/.npm/_cacache"),
    ("npm/_npx", "", "", ""),
    ("pnpm/store", "PNPM_HOME", "store", "~/.local/share/pnpm/store"),
    ("pnpm/cache", "", "", "~/.cache/pnpm"),
    ("yarn/classic", "YARN_CACHE_FOLDER", "", "~/.cache/yarn"),
    ("yarn/berry", "YARN_GLOBAL_FOLDER", "", "~/.yarn/berry"),
    ("corepack", "COREPACK_HOME", "", "~/.cache/node/corepack"),
    ("pip", "PIP_CACHE_DIR", "", "~/.cache/pip"),
    ("uv", "UV_CACHE_DIR", "", "~/.cache/uv"),
    ("go/mod", "GOMODCACHE", "", "~/go/pkg/mod"),
    ("go/build", "", "", ""),
    ("conda", "", "", ""),
    ("playwright", "PLAYWRIGHT_BROWSERS_PATH", "", "~/.cache/ms-playwright"),
    ("cypress", "CYPRESS_CACHE_FOLDER", "", "~/.cache/Cypress"),
    ("others", "", "", ""),
];

/// Has the caches that are not [`in_use`].
const IN_HOME: &str = ".cache";

/// What sends each tool there.
const POINTERS: &[(&str, &str)] = &[
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm/store"),
    ("pnpm_config_cache_dir", "pnpm/cache"),
    ("YARN_GLOBAL_FOLDER", "yarn/berry"),
    ("COREPACK_HOME", "corepack"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("GOMODCACHE", "go/mod"),
    ("GOCACHE", "go/build"),
    ("CONDA_PKGS_DIRS", "conda"),
    ("PLAYWRIGHT_BROWSERS_PATH", "playwright"),
    ("CYPRESS_CACHE_FOLDER", "cypress"),
    ("BUN_INSTALL_CACHE_DIR", "others/bun"),
    ("COMPOSER_CACHE_DIR", "others/composer"),
    ("DENO_DIR", "others/deno"),
    ("GRADLE_USER_HOME", "others/gradle"),
    ("NUGET_PACKAGES", "others/nuget"),
    ("PDM_CACHE_DIR", "others/pdm"),
];

/// The caches that are still read after an install: where their packages are, and how deep.
const READ_LATER: &[(&str, &str, usize)] = &[
    ("cargo/registry", "cache", 2),
    ("cargo/git", "db", 1),
    ("go/mod", "cache/download", 1),
    ("yarn/berry", "cache", 1),
    ("corepack", "v1", 2),
    ("playwright", "", 1),
    ("cypress", "", 1),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    CACHES.iter().map(|(name, ..)| *name)
}

/// Whether an install copies all that it needs out of that cache.
pub fn only_serves_installs(name: &str) -> bool {
    ["npm/_cacache", "pnpm/store", "pnpm/cache", "yarn/classic", "pip", "uv", "conda"].contains(&name)
}

pub fn variables() -> impl Iterator<Item = &'static str> {
    CACHES.iter().map(|(_, variable, ..)| *variable).filter(|variable| !variable.is_empty()).chain(["GOPATH"])
}

/// A cache that is in a sandbox's own place for caches.
pub struct Cache {
    pub name: &'static str,
    /// What shows through under it. The last is on top.
    pub lowers: Vec<PathBuf>,
}

/// Directories that lie under caches, by the caches' names.
pub type Borrowed = [(&'static str, PathBuf)];

/// Those that `dirs` or a layer has, or that can start with the user's. What was installed finds each where it was.
///
/// Each takes a mount, and each mount makes the next one slower. So the others are left to the home directory.
pub fn in_use(dirs: &SandboxDirs, users: &Borrowed, linked: &Borrowed, reach: Reach) -> Vec<Cache> {
    let has_entries = |dir: &PathBuf| dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let home = SafeDir::open(&dirs.part(SandboxDirs::HOME));
    let is_in_home = |name| home.iter().any(|home| matches!(home.status(&Path::new(IN_HOME).join(name)), Ok(Some(_))));
    let if_in_use = |name: &'static str| {
        let among = |borrowed: &Borrowed| borrowed.iter().find(|(it, _)| *it == name).map(|(_, dir)| dir.clone());
        let within = |dir: &PathBuf| dir.join(SandboxDirs::CACHES).join(name);
        let of_layers = among(linked).into_iter().chain(dirs.layers.iter().map(within));
        let of_layers: Vec<_> = of_layers.filter(|dir| dir.is_dir()).collect();
        let is_there = !of_layers.is_empty() || within(&dirs.dir).exists();
        let is_wanted = match is_beside_settings(name) {
            // Without a mount, downloads would fill the memory.
            true => among(users).is_some() || reach != Reach::Nothing,
            false => among(users).is_some() && !is_in_home(name),
        };
        let lowers = among(users).into_iter().chain(of_layers).filter(has_entries);
        (is_there || is_wanted).then(|| Cache { name, lowers: lowers.collect() })
    };
    names().filter_map(if_in_use).collect()
}

impl SandboxDirs {
    /// Puts all caches in use, so that no download goes to the home directory.
    pub fn make_caches(&self) -> Result<()> {
        self.fill_caches_from(&[], names())
    }
}

/// These tools keep credentials beside their caches, so they stay out of the home directory, which is on a disk.
fn is_beside_settings(path: &str) -> bool {
    ["cargo", "npm"].iter().any(|tool| Path::new(path).starts_with(tool))
}

/// Where a sandbox sees its caches.
pub struct CachePlaces<'a> {
    pub in_use: &'a [Cache],
    /// Has those that are in use.
    pub dir: PathBuf,
    pub home: PathBuf,
}

impl CachePlaces<'_> {
    /// `path` is a cache's name, lies within one, or is that of a tool which keeps its settings beside its caches.
    pub fn of(&self, path: &str) -> PathBuf {
        let is_in_use = self.in_use.iter().any(|cache| Path::new(path).starts_with(cache.name));
        if is_in_use || is_beside_settings(path) { self.dir.join(path) } else { self.home.join(IN_HOME).join(path) }
    }
}

pub fn add_vars(vars: &mut Vars, caches: &CachePlaces) {
    let pointers = POINTERS.iter().map(|(variable, name)| (*variable, caches.of(name)));
    // Cargo's home does not last, and no hard link can cross from a cache to the checkout.
    let all = pointers.chain([("CARGO_INSTALL_ROOT", caches.home.join(".local")), ("UV_LINK_MODE", "copy".into())]);
    vars.extend(all.map(|(variable, value)| (variable.to_owned(), value.to_string_lossy().into_owned())));
    let for_maven = format!(" -Dmaven.repo.local={}", caches.of("others/maven").display());
    vars.entry("MAVEN_OPTS".to_owned()).or_default().push_str(&for_maven);
}

/// The user's caches, by name, that hold nothing hidden.
pub fn of_user(env: &Env, mounts: &Mounts) -> Vec<(&'static str, PathBuf)> {
    let find = |&(name, variable, under, usual): &(&'static str, &str, &str, &str)| {
        let moved = env.path(variable).or(env.path(&variable.to_uppercase())).map(|dir| dir.join(under));
        let of_go = env.get("GOPATH").filter(|_| name == "go/mod").and_then(|it| std::env::split_paths(it).next());
        let dir = moved.or(of_go.map(|dir| dir.join("pkg/mod"))).unwrap_or_else(|| env.usual(usual));
        let dir = (dir.is_absolute() && dir.is_dir()).then(|| real_path(&dir))?;
        // Another's directories would be as closed to writing in a layer as they are outside.
        let is_ours = dir.metadata().is_ok_and(|it| it.uid() == crate::os::user_id());
        (is_ours && mounts.is_harmless(&dir)).then_some((name, dir))
    };
    CACHES.iter().filter_map(find).collect()
}

/// What an install may have found in `users`, and so left out of its own layer, though a check will need it.
pub fn packages(users: &[(&str, PathBuf)]) -> BTreeSet<String> {
    let mut packages = BTreeSet::new();
    for (name, under, depth) in READ_LATER {
        for (_, dir) in users.iter().filter(|(it, _)| it == name) {
            let entries = walkdir::WalkDir::new(dir.join(under)).min_depth(*depth).max_depth(*depth);
            packages.extend(entries.into_iter().flatten().map(|it| format!("{name}/{}", it.file_name().display())));
        }
    }
    packages
}
