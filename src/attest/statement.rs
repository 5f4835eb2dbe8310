//! The in-toto statements about a landed commit and about a published branch: hashes, names and outcomes only.
//!
//! Outcomes and codes are plain words here, so that no change to the gate's own types can make one unreadable.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::terms::Applied;
use crate::model::{CommitId, Digest, Hash, TreeId};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement<P> {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    pub predicate: P,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: BTreeMap<String, String>,
}

/// What a statement can say of a tree and the diff that leads to it.
pub trait Claim: DeserializeOwned {
    const TYPE: &str;

    fn subject(&self) -> (&TreeId, &Digest);
}

/// Of one change, as the commit that lands it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Predicate {
    /// Of the supervisor that signed.
    pub version: String,
    pub diff_sha256: Digest,
    pub parent_tree: TreeId,
    pub tree: TreeId,
    pub trailers: Hash,
    pub task: Hash,
    pub policy: Applied,
    pub sandbox: String,
    pub checks: Vec<Evidence>,
    pub trials: Vec<Evidence>,
    pub reviews: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mutants: Option<Mutants>,
    /// How many paths the user approved, by the code of the reason.
    pub approvals: BTreeMap<String, usize>,
    pub dismissed_findings: usize,
    /// By their own reviewers, on the builder's word.
    #[serde(default)]
    pub withdrawn_findings: usize,
    #[serde(rename = "override")]
    pub overridden: Option<Override>,
}

/// Of all that a published branch changes, against the target and not against the branch's last commit.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    pub diff_sha256: Digest,
    /// The target's commit, and its tree.
    pub onto: CommitId,
    pub parent_tree: TreeId,
    pub tree: TreeId,
    /// Absent for a first push, each of whose commits has a landing's statement.
    pub update: Option<Update>,
    /// Each change on the one before.
    pub parts: Vec<Predicate>,
}

/// The commit that brings a branch to a proposal's tree.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub parents: Vec<CommitId>,
    /// Of the diff from the first of them.
    pub step_sha256: Digest,
    /// Those of the commits that others have pushed to the branch.
    pub taken_in_sha256: Vec<Digest>,
    pub trailers: Hash,
}

/// A check, a trial or a review.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub name: String,
    pub outcome: String,
    /// What tells this result from others, if there is one.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

/// Only how many of each.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mutants {
    pub tried: usize,
    pub unheld_lines: usize,
    pub untested_files: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Override {
    pub reason: Hash,
    /// The codes of the gate's reasons against.
    pub against: Vec<String>,
}

impl Claim for Predicate {
    const TYPE: &str = "urn:supervisor:landing:v1";

    fn subject(&self) -> (&TreeId, &Digest) {
        (&self.tree, &self.diff_sha256)
    }
}

impl Claim for Proposal {
    const TYPE: &str = "urn:supervisor:proposal:v1";

    fn subject(&self) -> (&TreeId, &Digest) {
        (&self.tree, &self.diff_sha256)
    }
}

fn subject_of(claim: &impl Claim) -> Vec<Subject> {
    let subject = |name: &str, algorithm: &str, hash: &str| Subject {
        name: name.to_owned(),
        digest: [(algorithm.to_owned(), hash.to_owned())].into(),
    };
    let (tree, digest) = claim.subject();
    vec![subject("tree", "gitTree", tree.as_str()), subject("diff", "sha256", digest.as_str())]
}

impl<P: Claim> Statement<P> {
    pub fn of(predicate: P) -> Self {
        let kind = STATEMENT_TYPE.to_owned();
        Self { kind, subject: subject_of(&predicate), predicate_type: P::TYPE.to_owned(), predicate }
    }

    /// Nothing if it is of another kind.
    pub fn parse(payload: &[u8]) -> Option<P> {
        let Self { kind, subject, predicate_type, predicate } = serde_json::from_slice(payload).ok()?;
        (kind == STATEMENT_TYPE && predicate_type == P::TYPE && subject == subject_of(&predicate)).then_some(predicate)
    }
}
