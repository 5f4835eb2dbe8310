//! What can be wrong with a commit's attestation.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    EmptyDiff,
    NoSigners,
    Unattested,
    UntrustedSigner,
    Altered,
    Overridden,
    Unconfined,
    OtherPolicy,
    MergeAddsContent,
    /// The diff was reviewed, but checked on another tree than the one that it is on.
    MovedBase,
}
