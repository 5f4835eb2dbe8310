//! The roles and routes that are compiled in.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Source;
use crate::model::{RoleKind, RoleName};
use crate::{Result, refuse, text};

macro_rules! shipped {
    ($($name:literal),*) => {
        [$((
            $name,
            include_str!(concat!("../../roles/", $name, ".toml")),
            include_str!(concat!("../../prompts/", $name, ".md")),
        )),*]
    };
}

const SHIPPED: [(&str, &str, &str); 2] = shipped!["builder", "verifier"];

/// The role that a reviewer of the user's own is modelled on.
pub const DEFAULT_REVIEWER: &str = "verifier";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleDefinition {
    pub kind: RoleKind,
    /// In order of preference; the first that is usable plays it.
    pub agents: Vec<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    #[serde(default)]
    pub prompt: String,
}

pub fn shipped() -> Result<BTreeMap<RoleName, RoleDefinition>> {
    let parse = |(name, definition, prompt): (&str, &str, &str)| {
        let definition = Source::new(format!("roles/{name}.toml"), definition.as_bytes())?.parse()?;
        Ok((RoleName::new(name), RoleDefinition { prompt: prompt.to_owned(), ..definition }))
    };
    SHIPPED.into_iter().map(parse).collect()
}

/// The roles that a route runs, in order, before the reviewers.
pub fn route(name: &str) -> Result<Vec<RoleName>> {
    let source = Source::new("roles/routes.toml".to_owned(), include_bytes!("../../roles/routes.toml"))?;
    let mut routes: BTreeMap<String, Vec<RoleName>> = source.parse()?;
    let known = text::listed(routes.keys());
    match routes.remove(name) {
        Some(roles) => Ok(roles),
        None => refuse!("there is no route called `{name}`", "The routes are: {known}."),
    }
}
