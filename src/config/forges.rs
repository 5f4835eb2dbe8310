//! What the user says of a forge. A repository can set none of it.

use schemars::JsonSchema;
use serde::Deserialize;

/// A `[forges."HOST"]` table.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeSettings {
    /// Which API it has. A host that is not known needs this. `forgejo` means the same as `gitea`.
    pub kind: Option<ForgeKind>,
    /// Its web address, where that is not `https://HOST`. Plain HTTP works only on loopback.
    pub url: Option<String>,
    /// The variable that holds the token, in place of the usual ones.
    pub token_env: Option<String>,
    /// Accounts whose comments go to a builder, though they may not write to the repository.
    pub bots: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
}
