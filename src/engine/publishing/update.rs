//! The commits of a push. The first has those that a landing would make. Later ones only add to the branch, so that
//! nobody's commit is overwritten and a reviewer sees what has changed. Each has a tree that the gate has accepted.

use crate::attest::Attester;
use crate::engine::steps::commit_message::{Message, Wording};
use crate::engine::steps::evidence::EvidenceOptions;
use crate::engine::steps::series::ClaimedSeries;
use crate::model::*;
use crate::project::{Footing, Series};
use crate::{Problem, Result};

/// A commit that brings a branch up to date, and its attestation.
struct Update {
    commit: CommitId,
    header: String,
}

impl ClaimedSeries<'_> {
    /// For an accepted `series`, and a branch that is at `on_remote`.
    pub(super) fn commit_on(
        &self,
        on_remote: Option<&CommitId>,
        series: &Series,
        wording: &Wording,
        notices: &mut Vec<String>,
    ) -> Result<Publication> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let digest = whole(series)?.digest.clone();
        let publication = |commit, headers: &[String]| {
            let proof = repo.bare_commit(headers, &format!("Attestations of diff {digest}"))?;
            Ok(Publication { commit, onto: series.tip.clone(), digest: digest.clone(), proof })
        };
        let Some(head) = on_remote else {
            let commits = self.commit(series, wording)?;
            notices.extend(commits.notices);
            let header = Attester::at(project, &repo, &series.tip)?.header_for_proposal(&repo, series, &[], "")?;
            return publication(commits.top, &[header]);
        };
        let last = self.head.change()?.publishing.publication.filter(|last| last.commit == *head);
        if let Some(last) = last.as_ref().filter(|last| last.onto == series.tip && last.digest == digest) {
            return Ok(last.clone());
        }

        self.tell_of_signing()?;
        if repo.contains(head, &series.tip)? {
            let update = self.commit_edits(head, series, wording, notices)?;
            return publication(update.commit, &[update.header]);
        }
        // Edits inside a merge are hard to read, and a forge that rebases drops them.
        let mut headers = Vec::new();
        let mut head = head.clone();
        let edited_since = last.filter(|last| last.digest != digest);
        if let Some(earlier) = edited_since.map(|last| self.accepted_on(last.onto, &digest)).transpose()?.flatten() {
            let update = self.commit_edits(&head, &earlier, wording, notices)?;
            headers.push(update.header);
            head = update.commit;
        }
        let text = format!("Merge {} into {}", self.head.change()?.spec.target, wording.branch.unwrap_or_default());
        let merge = self.commit_update(&[head, series.tip.clone()], series, &text, wording)?;
        headers.push(merge.header);
        publication(merge.commit, &headers)
    }

    /// The series on an earlier `tip`, if it has the same `digest` there and passes the gate. Its reviews carry over.
    fn accepted_on(&self, tip: CommitId, digest: &Digest) -> Result<Option<Series>> {
        let mut series = self.survey(Footing::at(tip.clone()))?;
        if series.whole.as_ref().is_none_or(|whole| whole.digest != *digest) {
            return Ok(None);
        }
        let options = EvidenceOptions { with_reviews: false, ..EvidenceOptions::all(&self.caller.stop) };
        self.make_evidence(&mut series, &options)?;
        let series = self.survey(Footing::at(tip))?;
        let is_same = series.whole.as_ref().is_some_and(|whole| whole.digest == *digest);
        Ok(Some(series).filter(|series| is_same && series.decision.accepted))
    }

    fn commit_edits(
        &self,
        parent: &CommitId,
        series: &Series,
        wording: &Wording,
        notices: &mut Vec<String>,
    ) -> Result<Update> {
        let repo = self.head.project.repo()?;
        let edited = series.parts.iter().rfind(|part| !part.change.is_as_published()).or(series.parts.last());
        let has_edits = repo.tree_of(parent)? != whole(series)?.tree;
        let needs_usual_message = has_edits || wording.message.is_some() || repo.hook(Hook::COMMIT_MSG)?.is_some();
        let text = match edited.filter(|_| needs_usual_message) {
            Some(part) => {
                let Message { text, notice } = self.claim_of(&part.change).commit_message(part, wording)?;
                notices.extend(notice);
                text
            }
            None => trailers::appended("Attest the branch as it stands", repo.sign_off()?.as_slice()),
        };
        self.commit_update(std::slice::from_ref(parent), series, &text, wording)
    }

    fn commit_update(&self, parents: &[CommitId], series: &Series, text: &str, wording: &Wording) -> Result<Update> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let whole = whole(series)?;
        let message = wording.with_trailers(text, whole, &series.decision);
        let header =
            Attester::at(project, &repo, &series.tip)?.header_for_proposal(&repo, series, parents, &message)?;
        Ok(Update { commit: self.user_commit(&whole.tree, parents, &header, &message)?, header })
    }
}

fn whole(series: &Series) -> Result<&Diff> {
    series.whole.as_ref().ok_or_else(|| Problem::unforeseen("there is no candidate"))
}
