//! The in-toto statement about one landed commit: hashes, names and outcomes only.
//!
//! Outcomes and codes are plain words here, so that no change to the gate's own types can make one unreadable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::terms::Applied;
use crate::model::{Digest, Hash, TreeId};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:supervisor:landing:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    pub predicate: Predicate,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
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

/// A check, a trial or a review.
#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub name: String,
    pub outcome: String,
    /// What tells this result from others, if there is one.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

/// Only how many of each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mutants {
    pub tried: usize,
    pub unheld_lines: usize,
    pub untested_files: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Override {
    pub reason: Hash,
    /// The codes of the gate's reasons against.
    pub against: Vec<String>,
}

impl Predicate {
    fn subject(&self) -> Vec<Subject> {
        let subject = |name: &str, algorithm: &str, hash: &str| Subject {
            name: name.to_owned(),
            digest: [(algorithm.to_owned(), hash.to_owned())].into(),
        };
        vec![subject("tree", "gitTree", self.tree.as_str()), subject("diff", "sha256", self.diff_sha256.as_str())]
    }
}

impl Statement {
    pub fn of(predicate: Predicate) -> Self {
        let kind = STATEMENT_TYPE.to_owned();
        let predicate_type = PREDICATE_TYPE.to_owned();
        Self { kind, subject: predicate.subject(), predicate_type, predicate }
    }

    /// Nothing if it is of a kind that this release does not know.
    pub fn parse(payload: &[u8]) -> Option<Self> {
        serde_json::from_slice(payload).ok().filter(|it: &Self| {
            it.kind == STATEMENT_TYPE && it.predicate_type == PREDICATE_TYPE && it.subject == it.predicate.subject()
        })
    }
}
