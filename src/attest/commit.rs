//! Holding one commit against what it says of itself.

use serde::Serialize;

use super::HEADER;
use super::envelope::Envelope;
use super::fault::Fault;
use super::history::History;
use super::statement::{Predicate, Statement};
use super::trust::Trust;
use crate::model::trailers;
use crate::model::{CommitId, Signer, StoredCommit};
use crate::{Result, text};

/// Room for thousands of checks.
const LARGEST_HEADER: usize = 4 << 20;
const CONFINED: &str = "bubblewrap";

#[derive(Clone, Serialize)]
pub struct Objection {
    pub code: Fault,
    pub message: String,
    /// Absent for one against the range as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    /// Policy lets it pass.
    pub allowed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// It has an attestation or our trailer, whether or not they hold.
    Landed,
    HandWritten,
    Merge,
}

impl Kind {
    pub(super) fn of(commit: &StoredCommit) -> Self {
        match (commit.header(HEADER).is_empty(), commit.parents.len()) {
            // A forge's merge may quote the messages of what it merges.
            (true, 2..) => Self::Merge,
            (true, _) if trailers::values(&commit.message, trailers::DIGEST).is_empty() => Self::HandWritten,
            _ => Self::Landed,
        }
    }
}

#[derive(Serialize)]
pub struct Examined {
    pub commit: CommitId,
    pub subject: String,
    pub kind: Kind,
    /// These two are there if the signature holds and the statement is about this commit.
    pub signer: Option<Signer>,
    pub attestation: Option<Predicate>,
    pub objections: Vec<Objection>,
}

impl Examined {
    pub(super) fn of(history: &History, commit: &StoredCommit, trust: &Trust) -> Result<Self> {
        let headers = commit.header(HEADER);
        let digests = trailers::values(&commit.message, trailers::DIGEST);
        let kind = Kind::of(commit);
        let subject = text::headline(&commit.message, 72);
        let mut examined =
            Self { commit: commit.id.clone(), subject, kind, signer: None, attestation: None, objections: Vec::new() };
        match (kind, &commit.parents[..], &headers[..]) {
            (Kind::HandWritten, ..) => examined.object(Fault::Unattested, "has no attestation"),
            (Kind::Merge, ..) if history.is_clean_merge(commit)? => {}
            (Kind::Merge, ..) => examined.object(Fault::MergeAddsContent, "is not the clean merge of its parents"),
            (_, [parent], []) => {
                if digests == [history.diff(parent, &commit.id)?.digest.as_str()] {
                    examined
                        .object(Fault::Unattested, "has lost its attestation, as in a rebase, cherry-pick or squash");
                } else {
                    examined.object(Fault::Altered, "has no attestation, and not the diff that its trailer names");
                }
                if !trailers::values(&commit.message, trailers::OVERRIDE).is_empty() {
                    examined.object(Fault::Overridden, "says that it was landed by override");
                }
            }
            (_, [parent], [header]) => examined.verify(history, commit, parent, header, &trust.signers)?,
            (_, [_], _) => examined.object(Fault::Altered, "has several attestations"),
            _ => examined.object(Fault::Altered, "claims to have landed, but has not exactly one parent"),
        }
        for it in &mut examined.objections {
            it.allowed = trust.allowed.contains(&it.code);
        }
        Ok(examined)
    }

    fn object(&mut self, code: Fault, predicate: &str) {
        let message = format!("{:.12} {predicate}", self.commit);
        self.objections.push(Objection { code, message, commit: Some(self.commit.clone()), allowed: false });
    }

    fn verify(
        &mut self,
        history: &History,
        commit: &StoredCommit,
        parent: &CommitId,
        header: &str,
        trusted: &[Signer],
    ) -> Result<()> {
        let envelope = (header.len() <= LARGEST_HEADER).then(|| serde_json::from_str::<Envelope>(header).ok());
        let Some((payload, signer)) = envelope.flatten().and_then(|envelope| envelope.open()) else {
            self.object(Fault::Altered, "has an attestation that is malformed, or whose signature does not hold");
            return Ok(());
        };
        if !trusted.contains(&signer) {
            self.object(Fault::UntrustedSigner, &format!("is signed by {signer}, which is not a trusted key"));
        }
        let Some(Statement { predicate, .. }) = Statement::parse(&payload) else {
            self.object(Fault::Unattested, "has a kind of statement that this release of supervisor does not know");
            return Ok(());
        };
        if let Some(part) = mismatch(history, commit, parent, &predicate)? {
            self.object(Fault::Altered, &format!("differs in its {part} from the commit that was attested"));
            return Ok(());
        }
        if let Some(overridden) = &predicate.overridden {
            let against = Some(text::listed(&overridden.against)).filter(|it| !it.is_empty());
            let against = against.map(|codes| format!(", against {codes}")).unwrap_or_default();
            self.object(Fault::Overridden, &format!("was landed by override{against}"));
        }
        if predicate.sandbox != CONFINED {
            self.object(Fault::Unconfined, "was checked or reviewed without a sandbox");
        }
        let reviewed_by: Vec<_> = predicate.reviews.iter().map(|review| review.name.as_str()).collect();
        let departures = predicate.policy.departures(history.project_file(parent)?.as_deref(), &reviewed_by);
        if !departures.is_empty() {
            let predicate = format!("was judged under another policy than its parent's: {}", text::listed(departures));
            self.object(Fault::OtherPolicy, &predicate);
        }
        self.signer = Some(signer);
        self.attestation = Some(predicate);
        Ok(())
    }
}

/// The first part of `commit` that is not as `attested`.
fn mismatch(
    history: &History,
    commit: &StoredCommit,
    parent: &CommitId,
    attested: &Predicate,
) -> Result<Option<&'static str>> {
    let digest = history.diff(parent, &commit.id)?.digest;
    let has_trailers = trailers::hash(&commit.message) == attested.trailers
        && trailers::values(&commit.message, trailers::DIGEST) == [digest.as_str()];
    let parts = [
        ("parent's tree", history.tree_of(parent)? == attested.parent_tree),
        ("tree", commit.tree == attested.tree),
        ("diff", digest == attested.diff_sha256),
        ("trailers", has_trailers),
    ];
    Ok(parts.into_iter().find(|(_, is_same)| !is_same).map(|(part, _)| part))
}
