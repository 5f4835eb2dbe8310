//! The files and directories that package managers go by.

/// What decides a project's dependencies, whether or not it is there.
pub const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "rust-toolchain",
    "rust-toolchain.toml",
    ".cargo",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    ".npmrc",
    ".nvmrc",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    ".yarnrc",
    ".yarnrc.yml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "uv.lock",
    "uv.toml",
    "poetry.lock",
    ".python-version",
    "go.mod",
    "go.sum",
    "go.work",
    "Gemfile",
    "Gemfile.lock",
    ".tool-versions",
    "mise.toml",
];

/// Where package managers put what they fetch or build, inside a checkout.
pub const OUTPUT_DIRS: [&str; 3] = ["node_modules", ".venv", "target"];

/// The endings of the names that tools give to their caches.
pub const CACHE_NAMES: [&str; 10] = [
    "__pycache__",
    ".pyc",
    ".egg-info",
    ".tox",
    ".coverage",
    ".nyc_output",
    ".eslintcache",
    ".tsbuildinfo",
    ".turbo",
    ".gradle",
];
