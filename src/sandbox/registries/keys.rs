//! The variables and keys that pass.

/// Passed as they are named.
pub const VARIABLES: &[&str] = &[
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
pub const PREFIXED: [(&str, &[&str]); 3] = [("npm-config-", NPM), ("pip-", PIP), ("uv-", UV)];

/// All that is read here, of which most stays outside.
pub fn variables() -> Vec<&'static str> {
    [VARIABLES, &["npm_config_*", "NPM_CONFIG_*", "PIP_*", "UV_*", "CARGO_REGISTRIES_*", "GOENV", "CONDARC"]].concat()
}

/// Leads to settings that rank below a project's own, as the user's do outside.
pub const XDG: &str = "XDG_CONFIG_DIRS";

pub const NPM: &[&str] = &[
    "registry",
    "@*:registry",
    "replace-registry-host",
    "proxy",
    "https-proxy",
    "ca",
    "ca[]",
    "cafile",
    "strict-ssl",
    "fetch-*",
    "maxsockets",
    "disturl",
    "*mirror",
    "*binary-host",
    "*binary_host",
    "audit",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
];

pub const PIP: &[&str] = &[
    "index-url",
    "extra-index-url",
    "no-index",
    "find-links",
    "trusted-host",
    "proxy",
    "cert",
    "timeout",
    "default-timeout",
    "retries",
    "prefer-binary",
    "only-binary",
    "break-system-packages",
    "disable-pip-version-check",
];

pub const UV: &[&str] = &[
    "index",
    "default-index",
    "index-url",
    "extra-index-url",
    "index-strategy",
    "no-index",
    "find-links",
    "native-tls",
    "system-certs",
    "*insecure-host",
    "http-timeout",
    "exclude-newer",
    "*-install-mirror",
    "python-preference",
    "python-downloads",
];

pub const CONDA: &[&str] =
    &["channels", "*_channels", "custom_multichannels", "channel_alias", "channel_priority", "ssl_verify"];
