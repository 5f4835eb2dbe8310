//! A builder's answer that a finding is mistaken, which the finding's role hears once.

use crate::model::*;

pub struct Dispute<'a> {
    /// The builder's words.
    pub answer: &'a Hash,
    pub findings: Vec<&'a Finding>,
}

impl Change {
    /// What `role` has yet to hear: the builder has answered its findings on `digest`, and left that diff as it was.
    pub fn dispute<'a>(&'a self, role: &RoleName, digest: &'a Digest) -> Option<Dispute<'a>> {
        let verdict = self.evidence.verdicts.iter().rfind(|it| it.role == *role && it.digest == *digest)?;
        let mut since = self.sessions.iter().rev().take_while(|session| session.start.session != verdict.session);
        let turn = since.find(|it| it.start.role_kind == RoleKind::Writer && it.ended(How::Finished))?;
        // A turn that went back to this diff from another has disputed nothing.
        self.inbox.asked_to_mend.as_ref().filter(|asked| asked.digest.as_ref() == Some(digest))?;
        let is_unheard =
            |finding: &&Finding| finding.role.as_ref() == Some(role) && !self.was_disputed(finding, digest);
        let findings: Vec<_> = self.open_findings(digest).filter(is_unheard).collect();
        (!findings.is_empty()).then_some(Dispute { answer: turn.answer.as_ref()?, findings })
    }

    pub fn was_disputed(&self, finding: &Finding, digest: &Digest) -> bool {
        // A reviewer that stands by one may raise it again, under a new id.
        let restates = |it: &Verdict| it.withdrawn().count() < it.disputed.len() && it.findings.contains(finding);
        let mut verdicts = self.evidence.verdicts.iter().filter(|verdict| verdict.digest == *digest);
        verdicts.any(|verdict| verdict.disputed.contains(&finding.id) || restates(verdict))
    }

    /// Whether its role has taken it back, on the very diff that it was raised on.
    pub fn is_withdrawn(&self, finding: &Finding) -> bool {
        let is_its_own = |it: &&Verdict| it.digest == finding.digest && finding.role.as_ref() == Some(&it.role);
        self.evidence.verdicts.iter().filter(is_its_own).flat_map(Verdict::withdrawn).any(|id| *id == finding.id)
    }

    /// The blocking findings that neither the user nor their own role has taken back.
    pub fn standing_findings(&self) -> impl Iterator<Item = &Finding> {
        let is_taken_back = |it: &Finding| self.evidence.dismissed.contains(&it.id) || self.is_withdrawn(it);
        self.evidence.findings.iter().filter(move |finding| finding.is_blocking() && !is_taken_back(finding))
    }
}
