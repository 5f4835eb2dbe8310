//! What can be wrong with a commit's attestation.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// The range has no commits.
    EmptyDiff,
    /// No key is trusted. Give `--signer`, or set `gate.signers`.
    NoSigners,
    /// The commit has no attestation. `gate.allow_unattested` lets it pass.
    Unattested,
    /// It is signed by a key that is not trusted. `gate.allow_unattested` lets it pass.
    UntrustedSigner,
    /// Its signature does not hold, or it has another tree, parent's tree, digest or trailers than it claims.
    Altered,
    /// It landed with `--override`. `gate.allow_overridden` lets it pass.
    Overridden,
    /// It was checked or reviewed without the supervisor's sandbox. `gate.allow_unconfined` lets it pass.
    Unconfined,
    /// It was judged under less than its parent's policy asks. `gate.allow_other_policy` lets it pass.
    OtherPolicy,
    /// It is a merge whose tree is not the clean merge of its parents.
    MergeAddsContent,
    /// It was squashed or rebased onto a base that had moved, so its diff was reviewed but not checked there.
    /// `gate.allow_moved_base` or `gate.allow_unattested` lets it pass.
    MovedBase,
}
