//! Checking the user's `[sandbox]` settings against the machine.

use std::path::Path;

use super::linux::OWN_DIRS;
use super::network::Endpoint;
use crate::os::{Env, real_path};
use crate::{Result, config, refuse};

pub fn validate(settings: &config::Sandbox, env: &Env) -> Result<()> {
    for path in &settings.read {
        if !env.expand(path).is_absolute() {
            refuse!("`sandbox.read` has the relative path `{path}`", "Start it with `/` or `~/`.");
        }
        if OWN_DIRS.iter().any(|own| Path::new(own).starts_with(real_path(&env.expand(path)))) {
            refuse!(
                "`sandbox.read` has `{path}`, which would cover a directory of the sandbox's own",
                "Name only the directories within it that are needed."
            );
        }
    }
    if let Some(host) = settings.hosts.iter().find(|host| Endpoint::of_setting(host).is_none()) {
        refuse!(
            "`sandbox.hosts` has `{host}`, which is not a host with or without a port",
            "Write it like `nexus.example.com:8443`, `*.example.com` or `[::1]:5432`."
        );
    }
    if let Some(host) = settings.credentials.hosts.iter().find(|host| Endpoint::of_setting(host).is_none()) {
        refuse!("`sandbox.credentials.hosts` has `{host}`, which is not a host", "Write it like `npm.example.com`.");
    }
    Ok(())
}
