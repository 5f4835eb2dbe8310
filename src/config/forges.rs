//! What the user says of a forge. A repository can set none of it.

use serde::Deserialize;

/// A `[forges."HOST"]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeSettings {
    pub kind: Option<ForgeKind>,
    /// Its web address, where that is not `https://HOST`.
    pub url: Option<String>,
    /// The variable that holds the token.
    pub token_env: Option<String>,
    /// Accounts whose comments go to a builder, though they may not write to the repository.
    pub bots: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
}
