//! A session's answer, saved the moment that its process has ended, so that a crash before the journal has it does not
//! make anyone pay for it again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::{SessionContext, SessionSpec, TurnOutcome};
use crate::model::*;
use crate::os::boot_id;
use crate::project::{Project, Survey};
use crate::{Context, Result, secrets};

/// Taken beforehand, so that the answer has a place even if the disk fills.
const RESERVED_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct SavedAnswer {
    session: SessionId,
    /// What was asked. An answer stands for nothing else.
    basis: Hash,
    boot: Option<String>,
    /// Present once the session has finished.
    answer: Option<String>,
}

pub(super) fn basis(survey: &Survey, spec: &SessionSpec) -> Hash {
    let Survey { change, candidate, config, .. } = survey;
    // Another reviewer's verdict may have closed a comment of the user's since both were asked about it.
    let is_comment = |id: &&FindingId| change.evidence.findings.iter().any(|it| it.id == **id && it.role.is_none());
    let closed = change.verdicts_on(candidate.digest()).flat_map(|verdict| &verdict.resolved).filter(is_comment);
    let findings: BTreeSet<_> = spec.open_findings.iter().chain(closed).collect();
    let asked = serde_json::json!([change.task_hash(), change.inbox.path_request, findings]);
    let basis = serde_json::json!([spec.role.name, spec.system, asked, candidate.digest(), config.policy.sandbox]);
    Hash::of(basis.to_string())
}

/// A change has one for the latest session of each judge, and one for its latest other session.
pub struct AnswerFile {
    role: RoleName,
    path: PathBuf,
}

impl AnswerFile {
    pub fn of(project: &Project, change: &ChangeName, role: &RoleName, kind: RoleKind) -> Self {
        let name = match kind {
            // A role's name need not be fit for a file.
            RoleKind::Judge => format!("{change}@{:.16}", Hash::of(role.as_str()).as_str()),
            RoleKind::Reader | RoleKind::Writer => change.to_string(),
        };
        Self { role: role.clone(), path: project.journal_dir.join("receipts").join(name) }
    }

    pub(super) fn of_session(context: &SessionContext) -> Self {
        Self::of(context.project, &context.recorder.name, &context.start.role, context.start.role_kind)
    }

    fn read(&self) -> Option<SavedAnswer> {
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }

    pub fn create(&self, session: &SessionId, survey: &Survey, spec: &SessionSpec) -> Result<()> {
        let blank = SavedAnswer { session: session.clone(), basis: basis(survey, spec), boot: boot_id(), answer: None };
        let content = serde_json::to_string(&blank)? + &" ".repeat(RESERVED_BYTES);
        let written = fs::create_dir_all(self.path.with_file_name("")).and_then(|()| fs::write(&self.path, content));
        written.cannot(format_args!("write {}", self.path.display()))
    }

    /// It only saves money, so a failure here stops nothing.
    pub fn save(&self, outcome: &TurnOutcome) {
        if let Some(blank) = self.read().filter(|saved| saved.answer.is_none() && outcome.has_finished()) {
            let answer = Some(secrets::redact(&outcome.answer).into_owned());
            let _ = self.overwrite(&SavedAnswer { answer, ..blank });
        }
    }

    fn overwrite(&self, saved: &SavedAnswer) -> Result<()> {
        // An empty answer is shorter than the `null` that it covers.
        let content = serde_json::to_string(saved)? + "  ";
        Ok(File::options().write(true).open(&self.path)?.write_all_at(content.as_bytes(), 0)?)
    }

    /// The answer of a session that finished, though the journal does not say so.
    pub fn answer_of(&self, start: &SessionStart) -> Option<String> {
        let saved = self.read().filter(|saved| saved.session == start.session)?;
        // A power cut may have spared this file and taken a writer's.
        let has_work = start.role_kind != RoleKind::Writer || saved.boot.is_some() && saved.boot == boot_id();
        saved.answer.filter(|_| has_work)
    }

    /// The role's last session, if it gave an answer to `spec` that has led to nothing yet.
    pub fn session_with_unused_answer<'a>(&self, survey: &'a Survey, spec: &SessionSpec) -> Option<&'a Session> {
        let change = &survey.change;
        let last = change.latest_session_of(&self.role).filter(|_| self.is_needed(change))?;
        let saved = self.read()?;
        (saved.session == last.start.session && saved.basis == basis(survey, spec)).then_some(last)
    }

    fn is_needed(&self, change: &Change) -> bool {
        change.pending.unused_answers.contains(&self.role)
    }

    pub fn remove_unless_needed(&self, change: &Change) {
        if !self.is_needed(change) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
