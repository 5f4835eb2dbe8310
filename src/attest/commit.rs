//! Holding one commit against what it says of itself.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::HEADER;
use super::envelope::Envelope;
use super::fault::Fault;
use super::history::History;
use super::proofs::{Match, Proofs};
use super::statement::{Predicate, Proposal, Statement};
use super::trust::Trust;
use crate::model::trailers;
use crate::model::{CommitId, Digest, Signer, StoredCommit};
use crate::{Result, text};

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

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// It has an attestation or a `Diff-SHA256` trailer, whether or not they hold.
    Landed,
    /// It has neither.
    HandWritten,
    /// It is a merge with no attestation.
    Merge,
    /// It brings a published branch up to date, and its attestation is for all that the branch changes.
    Update,
    /// It has been squashed or rebased, and has the diff of a published branch.
    Rewritten,
    /// A later update of its branch has passed the gate with whatever this commit did.
    TakenIn,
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

#[derive(Clone, Serialize)]
pub struct Examined {
    pub commit: CommitId,
    pub subject: String,
    pub kind: Kind,
    /// These two are there if the signature holds and the statement is about this commit.
    pub signer: Option<Signer>,
    pub attestation: Option<Predicate>,
    /// For a commit that stands for several changes, those before the one in `attestation`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_parts: Vec<Predicate>,
    /// For an update, the target's commit that it was judged on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub onto: Option<CommitId>,
    /// For an update that has been rebased, the diffs of the commits that others had pushed before it.
    #[serde(skip)]
    pub(super) rebased_after: Option<Vec<Digest>>,
    #[serde(skip)]
    pub(super) parents: Vec<CommitId>,
    pub objections: Vec<Objection>,
}

impl Examined {
    pub(super) fn of(history: &History, proofs: &Proofs, commit: &StoredCommit, trust: &Trust) -> Result<Self> {
        let mut examined = Self {
            commit: commit.id.clone(),
            subject: text::headline(&commit.message, 72),
            kind: Kind::of(commit),
            signer: None,
            attestation: None,
            earlier_parts: Vec::new(),
            onto: None,
            rebased_after: None,
            parents: commit.parents.clone(),
            objections: Vec::new(),
        };
        match (&commit.parents[..], &commit.header(HEADER)[..]) {
            ([], []) if examined.kind == Kind::HandWritten => examined.object(Fault::Unattested, "has no attestation"),
            ([], _) => examined.object(Fault::Altered, "claims to have landed, but has not exactly one parent"),
            ([parent], []) => match examined.best_match(history, proofs.matches(history, commit, parent)?, trust)? {
                Some(recognised) => examined = recognised,
                None => examined.object_to_unattested(history, commit, parent)?,
            },
            (_, []) if history.is_clean_merge(commit)? => {}
            (_, []) => examined.object(Fault::MergeAddsContent, "is not the clean merge of its parents"),
            (_, [header]) => examined.verify(history, commit, header, &trust.signers)?,
            _ => examined.object(Fault::Altered, "has several attestations"),
        }
        for it in &mut examined.objections {
            it.allowed = trust.allowed.contains(&it.code);
        }
        Ok(examined)
    }

    pub(super) fn passes(&self) -> bool {
        self.objections.iter().all(|objection| objection.allowed)
    }

    fn object_to_unattested(&mut self, history: &History, commit: &StoredCommit, parent: &CommitId) -> Result<()> {
        if self.kind == Kind::HandWritten {
            self.object(Fault::Unattested, "has no attestation");
            return Ok(());
        }
        if trailers::values(&commit.message, trailers::DIGEST) == [history.diff(parent, &commit.id)?.digest.as_str()] {
            self.object(Fault::Unattested, "has lost its attestation, as in a rebase, cherry-pick or squash");
        } else {
            self.object(Fault::Altered, "has no attestation, and not the diff that its trailer names");
        }
        if !trailers::values(&commit.message, trailers::OVERRIDE).is_empty() {
            self.object(Fault::Overridden, "says that it was landed by override");
        }
        Ok(())
    }

    /// A diff may have been published on several trees, and by several people.
    fn best_match(&self, history: &History, matches: Vec<Match>, trust: &Trust) -> Result<Option<Self>> {
        let weigh = |Match { signer, parts, base, is_on_same_tree, taken_in }| {
            let mut examined = Self { kind: Kind::Rewritten, ..self.clone() };
            if !taken_in.is_empty() {
                examined.onto = Some(base.clone());
                examined.rebased_after = Some(taken_in);
            }
            examined.object_to_signer(signer, &trust.signers);
            if !is_on_same_tree {
                examined.object(Fault::MovedBase, "was reviewed, but not checked on this base, which has moved since");
            }
            examined.weigh(history, signer, parts, &base).map(|()| examined)
        };
        let standing = |it: &Self| {
            (it.objections.iter().filter(|it| !trust.allowed.contains(&it.code)).count(), it.objections.len())
        };
        Ok(matches.into_iter().map(weigh).collect::<Result<Vec<_>>>()?.into_iter().min_by_key(standing))
    }

    fn object_to_signer(&mut self, signer: Signer, trusted: &[Signer]) {
        if !trusted.contains(&signer) {
            self.object(Fault::UntrustedSigner, &format!("is signed by {signer}, which is not a trusted key"));
        }
    }

    fn object(&mut self, code: Fault, predicate: &str) {
        let message = format!("{:.12} {predicate}", self.commit);
        self.objections.push(Objection { code, message, commit: Some(self.commit.clone()), allowed: false });
    }

    fn verify(&mut self, history: &History, commit: &StoredCommit, header: &str, trusted: &[Signer]) -> Result<()> {
        let Some((payload, signer)) = Envelope::open(header) else {
            self.object(Fault::Altered, "has an attestation that is malformed, or whose signature does not hold");
            return Ok(());
        };
        self.object_to_signer(signer, trusted);
        let landing = Statement::<Predicate>::parse(&payload);
        let (difference, parts, base) = match (landing, Statement::<Proposal>::parse(&payload), &commit.parents[..]) {
            (Some(landing), _, [parent]) => {
                (mismatch(history, commit, parent, &landing)?, vec![landing], parent.clone())
            }
            (Some(_), ..) => {
                self.object(Fault::Altered, "claims to have landed, but has not exactly one parent");
                return Ok(());
            }
            (_, Some(proposal), _) => {
                self.kind = Kind::Update;
                (mismatch_of_update(history, commit, &proposal)?, proposal.parts, proposal.onto)
            }
            (None, None, _) => {
                self.object(Fault::Unattested, "has a kind of statement that this release of supervisor does not know");
                return Ok(());
            }
        };
        if let Some(part) = difference {
            self.object(Fault::Altered, &format!("differs in its {part} from the commit that was attested"));
            return Ok(());
        }
        self.onto = (self.kind == Kind::Update).then(|| base.clone());
        self.weigh(history, signer, parts, &base)
    }

    /// Holds statements that are about this commit to the policy at `base`.
    fn weigh(&mut self, history: &History, signer: Signer, mut parts: Vec<Predicate>, base: &CommitId) -> Result<()> {
        if let Some(overridden) = parts.iter().find_map(|part| part.overridden.as_ref()) {
            let against = Some(text::listed(&overridden.against)).filter(|it| !it.is_empty());
            let against = against.map(|codes| format!(", against {codes}")).unwrap_or_default();
            self.object(Fault::Overridden, &format!("was landed by override{against}"));
        }
        if parts.iter().any(|part| part.sandbox != CONFINED) {
            let checks = parts.iter().flat_map(|part| &part.checks);
            let declared = checks.filter(|check| check.details.contains_key("executorIsSandbox"));
            let executors: BTreeSet<_> = declared.filter_map(|check| check.details.get("executor")?.as_str()).collect();
            let declaration = match text::listed(executors) {
                names if names.is_empty() => names,
                names => format!("; its signer declared the executor {} to be one", text::inline(&names)),
            };
            self.object(Fault::Unconfined, &format!("was checked or reviewed without a sandbox{declaration}"));
        }
        let file = history.project_file(base)?;
        let departures_of = |part: &Predicate| {
            let reviewed_by: Vec<_> = part.reviews.iter().map(|review| review.name.as_str()).collect();
            part.policy.departures(file.as_deref(), &reviewed_by)
        };
        if let Some(departures) = parts.iter().map(departures_of).find(|departures| !departures.is_empty()) {
            let predicate = format!("was judged under another policy than its parent's: {}", text::listed(departures));
            self.object(Fault::OtherPolicy, &predicate);
        }
        self.signer = Some(signer);
        self.attestation = parts.pop();
        self.earlier_parts = parts;
        Ok(())
    }
}

/// Its parents are signed, since others could make a merge of it drop what the target has gained.
fn mismatch_of_update(history: &History, commit: &StoredCommit, attested: &Proposal) -> Result<Option<&'static str>> {
    let Some(update) = attested.update.as_ref().filter(|update| update.parents == commit.parents) else {
        return Ok(Some("parents"));
    };
    let parts = [
        ("tree", commit.tree == attested.tree),
        ("diff", history.diff(&attested.onto, &commit.id)?.digest == attested.diff_sha256),
        ("trailers", trailers::hash(&commit.message) == update.trailers),
    ];
    Ok(parts.into_iter().find(|(_, is_same)| !is_same).map(|(part, _)| part))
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
