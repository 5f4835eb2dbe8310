//! The gate for commits that have landed: a range of them, or what a push would send.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde::Serialize;

use super::history::History;
use super::proofs::Proofs;
use super::taken_in::taken_in;
use super::trust::Trust;
use super::{Examined, Fault, Kind, Objection};
use crate::config::PROJECT_FILE;
use crate::model::{CommitId, Digest, Signer, StoredCommit, TreeId};
use crate::repo::PROOFS;
use crate::{Result, refuse, text};

#[derive(Default, Serialize)]
pub struct Report {
    pub accepted: bool,
    /// Of a range as a whole, if it has one start.
    pub diff_sha256: Option<Digest>,
    pub tree: Option<TreeId>,
    pub reasons: Vec<Objection>,
    pub commits: Vec<Examined>,
}

impl Report {
    fn refuse(&mut self, code: Fault, message: String) {
        self.reasons.push(Objection { code, message, commit: None, allowed: false });
    }

    /// `bases` are what the commits are to be merged into, or have been.
    fn concluded(mut self, history: &History, bases: &[CommitId]) -> Result<Self> {
        let taken_in = taken_in(history, &self.commits, bases)?;
        for commit in self.commits.iter_mut().filter(|commit| taken_in.contains(&commit.commit)) {
            commit.kind = Kind::TakenIn;
            commit.objections.clear();
        }
        self.reasons.extend(self.commits.iter().flat_map(|it| &it.objections).filter(|it| !it.allowed).cloned());
        Ok(Self { accepted: self.reasons.is_empty(), ..self })
    }
}

/// Judges the commits that B has and A has not, by the trust that is committed at A and the `given` signers.
pub fn check_range(dir: &Path, range: &str, given: &[Signer]) -> Result<Report> {
    let shown = text::headline(range, 100);
    let Some((base, tip)) = range.split_once("..").filter(|(_, tip)| !tip.starts_with('.')) else {
        refuse!(
            "`{shown}` is not a range with two dots",
            "Write A..B, like `origin/main..HEAD`. That is B's own commits, even if A has moved on."
        );
    };
    let history = History::around(dir)?;
    let resolve = |end: &str| history.resolve(if end.is_empty() { "HEAD" } else { end });
    let base = resolve(base)?;
    let tip = resolve(tip)?;
    let commits = history.since(std::slice::from_ref(&base), &tip)?;
    let trust = Trust::at(&history, Some(&base), given)?;

    let mut report = Report { tree: Some(history.tree_of(&tip)?), ..Report::default() };
    if commits.is_empty() {
        report.refuse(Fault::EmptyDiff, format!("{shown} has no commits"));
    }
    if trust.signers.is_empty() {
        let message =
            format!("no key is trusted: there is no --signer, and no `gate.signers` in {base:.12}:{PROJECT_FILE}");
        report.refuse(Fault::NoSigners, message);
    }
    let proofs = Proofs::default();
    for commit in commits.iter().rev() {
        report.commits.push(Examined::of(&history, &proofs, commit, &trust)?);
    }
    let inside: BTreeSet<_> = commits.iter().map(|commit| &commit.id).collect();
    let starts: BTreeSet<_> = commits.iter().flat_map(|it| &it.parents).filter(|it| !inside.contains(it)).collect();
    let start = starts.get(&base).or(starts.first().filter(|_| starts.len() == 1));
    report.diff_sha256 = start.map(|start| history.diff(start, &tip)).transpose()?.map(|diff| diff.digest);
    report.concluded(&history, &[base])
}

/// Judges the commits of a push that no remote is known to have. `updates` is what git tells a pre-push hook.
pub fn check_push(dir: &Path, updates: &str, own: &[Signer]) -> Result<Report> {
    let history = History::around(dir)?;
    let mut report = Report::default();
    let proofs = Proofs::default();
    let published = history.refs.remote_tips()?;
    for line in updates.lines().filter(|line| !line.trim().is_empty()) {
        // From the end, since the first field is whatever the user typed.
        let [old, name, new, _] = line.trim_end().rsplitn(4, ' ').collect::<Vec<_>>()[..] else {
            refuse!(
                "stdin is not what git gives a pre-push hook",
                "Run `supervisor hook install`, and then `git push`."
            );
        };
        let is_deletion = new.bytes().all(|digit| digit == b'0');
        let is_no_commit = history.refs.has_object(new) && history.refs.commit_named(new).is_err();
        if is_deletion || is_no_commit || name.starts_with("refs/notes/") || name.starts_with(PROOFS) {
            continue;
        }
        // A new ref has no old commit, and a forced push may replace one that was never fetched.
        let old = history.refs.commit_named(old).ok();
        let new = history.resolve(new)?;
        let commits = history.since(&[&published[..], old.as_slice()].concat(), &new)?;
        // A broken file must not hold up the push that mends it, and allows nothing.
        let trust_at = |base| Trust::at(&history, base, own).or_else(|_| Trust::at(&history, None, own));
        let at_start = old.as_ref().or(grown_from(&commits, &new)).map(|base| trust_at(Some(base))).transpose()?;
        for commit in commits.iter().rev() {
            // A first push has no start, so each commit answers to its parent.
            let trust = match &at_start {
                Some(trust) => trust,
                None => &trust_at(commit.parents.first())?,
            };
            if trust.bars_hand_written || Kind::of(commit) == Kind::Landed {
                report.commits.push(Examined::of(&history, &proofs, commit, trust)?);
            }
        }
    }
    report.concluded(&history, &[])
}

/// The nearest first parent of `tip` that is not among `commits`.
fn grown_from<'a>(commits: &'a [StoredCommit], tip: &'a CommitId) -> Option<&'a CommitId> {
    let parents: HashMap<_, _> = commits.iter().map(|commit| (&commit.id, commit.parents.first())).collect();
    std::iter::successors(Some(tip), |id| *parents.get(id)?).find(|id| !parents.contains_key(id))
}
