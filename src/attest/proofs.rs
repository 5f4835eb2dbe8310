//! Recognising a commit that a forge has squashed or rebased, by the proofs that were published with its branch.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::HEADER;
use super::envelope::Envelope;
use super::history::History;
use super::statement::{Predicate, Proposal, Statement};
use crate::Result;
use crate::model::{CommitId, Digest, Signer, StoredCommit};

/// How many commits a published branch can have, and still be recognised after a rebase.
const LONGEST_BRANCH: usize = 1000;

struct Proof {
    signer: Signer,
    proposal: Proposal,
}

/// They are read when a commit first needs one.
#[derive(Default)]
pub struct Proofs {
    /// By the digest of each commit that could be made from one: the whole, a part, or an update.
    by_digest: OnceCell<HashMap<Digest, Vec<Rc<Proof>>>>,
}

/// What a proof says of a commit that has its diff.
pub struct Match {
    pub signer: Signer,
    pub parts: Vec<Predicate>,
    /// The commit that the attested diff starts from.
    pub base: CommitId,
    /// Whether that has the tree on which the diff was checked.
    pub is_on_same_tree: bool,
    /// The diffs of others' commits that may lie between the two.
    pub taken_in: Vec<Digest>,
}

impl Proofs {
    fn read(history: &History) -> Result<HashMap<Digest, Vec<Rc<Proof>>>> {
        let mut by_digest: HashMap<_, Vec<_>> = HashMap::new();
        for id in history.refs.proofs()? {
            // Anyone who can push can leave anything there.
            let Ok(Some(commit)) = history.commit(&id) else { continue };
            for (payload, signer) in commit.header(HEADER).into_iter().filter_map(Envelope::open) {
                let Some(proposal) = Statement::<Proposal>::parse(&payload) else { continue };
                let proof = Rc::new(Proof { signer, proposal });
                let Proposal { diff_sha256, parts, update, .. } = &proof.proposal;
                let parts = parts.iter().map(|part| &part.diff_sha256).filter(|digest| *digest != diff_sha256);
                // A rebase drops an update that changed nothing, and the branch then ends in someone else's commit.
                let steps = update.iter().flat_map(|it| [&it.step_sha256].into_iter().chain(it.taken_in_sha256.last()));
                for digest in parts.chain([diff_sha256]).chain(steps) {
                    by_digest.entry(digest.clone()).or_default().push(proof.clone());
                }
            }
        }
        Ok(by_digest)
    }

    /// For a commit whose one parent is `parent`.
    pub fn matches(&self, history: &History, commit: &StoredCommit, parent: &CommitId) -> Result<Vec<Match>> {
        let by_digest = match self.by_digest.get() {
            Some(by_digest) => by_digest,
            None => Self::read(history).map(|read| self.by_digest.get_or_init(|| read))?,
        };
        if by_digest.is_empty() {
            return Ok(Vec::new());
        }
        let digest = history.diff(parent, &commit.id)?.digest;
        let mut matches = Vec::new();
        for Proof { signer, proposal } in by_digest.get(&digest).into_iter().flatten().map(Rc::as_ref) {
            let part = proposal.parts.iter().find(|part| part.diff_sha256 == digest);
            let (base, parts) = match part {
                _ if proposal.diff_sha256 == digest => (Some(parent.clone()), proposal.parts.clone()),
                Some(part) => (Some(parent.clone()), vec![part.clone()]),
                // An update means what it did only after the commits that came before it.
                None => (start_of(history, commit, &proposal.diff_sha256)?, proposal.parts.clone()),
            };
            let Some((base, first)) = base.zip(parts.first()) else { continue };
            let is_on_same_tree = history.tree_of(&base)? == first.parent_tree;
            let update = proposal.update.as_ref().filter(|_| base != *parent);
            let taken_in = update.map(|update| update.taken_in_sha256.clone()).unwrap_or_default();
            matches.push(Match { signer: *signer, parts, base, is_on_same_tree, taken_in });
        }
        Ok(matches)
    }
}

/// The ancestor from which the diff to `commit` has `digest`.
fn start_of(history: &History, commit: &StoredCommit, digest: &Digest) -> Result<Option<CommitId>> {
    let mut parents = commit.parents.clone();
    for _ in 0..LONGEST_BRANCH {
        let [parent] = &parents[..] else { break };
        let Some(parent) = history.commit(parent)? else { break };
        if history.diff(&parent.id, &commit.id)?.digest == *digest {
            return Ok(Some(parent.id));
        }
        parents = parent.parents;
    }
    Ok(None)
}
