//! A session's answer, noted the moment that its process has ended, so that a crash before the journal has it does not
//! make anyone pay for it again.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::launch::SessionSpec;
use super::lifecycle::Harvest;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::os::boot_id;
use crate::project::Survey;
use crate::{Context, Result, secrets, text};

/// Taken beforehand, so that the answer has a place even if the disk fills.
const ROOM: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct SavedAnswer {
    session: SessionId,
    /// What was asked. An answer stands for nothing else.
    basis: Hash,
    boot: Option<String>,
    /// Present once the session has finished.
    answer: Option<String>,
}

fn basis(Survey { change, candidate, config, .. }: &Survey, session_spec: &SessionSpec) -> Hash {
    let (role, asked) =
        (&session_spec.role.name, (change.task_hash(), &change.inbox.path_request, &session_spec.open_findings));
    Hash::of(
        serde_json::json!([role, session_spec.system, asked, candidate.digest(), config.policy.sandbox]).to_string(),
    )
}

impl ClaimedChange {
    fn receipt_path(&self) -> PathBuf {
        self.project.journal_dir.join("receipts").join(self.name.as_str())
    }

    fn receipt(&self) -> Option<SavedAnswer> {
        serde_json::from_slice(&fs::read(self.receipt_path()).ok()?).ok()
    }

    pub fn open_receipt(&self, session: &SessionId, survey: &Survey, session_spec: &SessionSpec) -> Result<()> {
        let receipt =
            SavedAnswer { session: session.clone(), basis: basis(survey, session_spec), boot: boot_id(), answer: None };
        let (path, content) = (self.receipt_path(), serde_json::to_string(&receipt)? + &" ".repeat(ROOM));
        let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content));
        written.cannot(format_args!("write {}", path.display()))
    }

    /// It only saves money, so that a failure here stops nothing.
    pub fn note_outcome(&self, ending: &Ending, answer: &str) -> Option<()> {
        let blank = self.receipt().filter(|it| it.answer.is_none() && ending.how == How::Finished)?;
        let receipt = SavedAnswer { answer: Some(secrets::redact(answer).into_owned()), ..blank };
        // An empty answer is shorter than the `null` that it covers.
        let content = serde_json::to_string(&receipt).ok()? + "  ";
        File::options().write(true).open(self.receipt_path()).ok()?.write_all_at(content.as_bytes(), 0).ok()
    }

    /// The answer of a session that finished, though the journal does not say so.
    pub fn noted_answer(&self, start: &SessionStart) -> Option<String> {
        let receipt = self.receipt().filter(|receipt| receipt.session == start.session)?;
        // A power cut may have spared the receipt and taken a writer's files.
        let has_work = start.role_kind != RoleKind::Writer || receipt.boot.is_some() && receipt.boot == boot_id();
        receipt.answer.filter(|_| has_work)
    }

    /// Keeps it only while the answer has yet to be taken in.
    pub fn close_receipt(&self) -> Result<()> {
        if !self.change()?.pending.has_unheard_answer {
            let _ = fs::remove_file(self.receipt_path());
        }
        Ok(())
    }

    /// The last session, if it gave an answer to `brief` that has led to nothing yet.
    pub fn unheard_session<'a>(&self, survey: &'a Survey, session_spec: &SessionSpec) -> Option<&'a Session> {
        let last = survey.change.sessions.last().filter(|_| survey.change.pending.has_unheard_answer)?;
        self.receipt()
            .filter(|it| it.session == last.start.session && it.basis == basis(survey, session_spec))
            .map(|_| last)
    }

    pub fn hear(
        &self,
        Session { start, answer, .. }: &Session,
        conclude: impl FnOnce(&SessionId, Option<&str>) -> Result<Harvest>,
    ) -> Result<()> {
        let words = answer.as_ref().map(|hash| self.project.blobs().get(hash)).transpose()?.unwrap_or_default();
        let events = conclude(&start.session, Some(&words))?.unwrap_or_else(|fault| {
            let ending = Ending::new(How::Malformed, text::headline(&fault, 3000).trim_end_matches('.'));
            vec![Event::SessionEnded { session: start.session.clone(), ending, answer: answer.clone() }]
        });
        self.record_all(events)?;
        self.close_receipt()
    }
}
