//! The conversation of a reader or a judge whose service failed in mid-work. Its home is thrown away with its checkout,
//! so its logs are kept here for the next try.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::context::SessionSpec;
use super::saved_answer::basis;
use crate::model::{Hash, Session, SessionId};
use crate::os::{Kind, SafeDir};
use crate::project::Survey;
use crate::sandbox::SandboxDirs;
use crate::{Result, agents};

const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 200;

pub struct Interrupted {
    session: SessionId,
    agent: String,
    /// What was asked, and of which files.
    basis: Hash,
    pub conversation: String,
    /// By their paths in the home.
    logs: Vec<(PathBuf, Vec<u8>)>,
}

fn basis_with_files(survey: &Survey, spec: &SessionSpec) -> Hash {
    Hash::of(format!("{} {}", basis(survey, spec), survey.tip))
}

impl Interrupted {
    pub const PROMPT: &str = "The service failed, and is back. Go on from where you were, and end with the answer that \
                              you were asked for. The checkout is a fresh one of the same files, so whatever you \
                              wrote or built there is gone.";

    /// It only saves money, so nothing comes of a failure.
    pub fn keep(session: &Session, survey: &Survey, spec: &SessionSpec) -> Option<Self> {
        let home = SafeDir::open(&session.start.home).ok()?;
        let mut logs = Vec::new();
        let mut room = MOST_BYTES;
        let mut pending = vec![(PathBuf::from(agents::adapter(session.start.agent_kind).log_dir()), Kind::Directory)];
        for _ in 0..MOST_ENTRIES {
            let Some((path, kind)) = pending.pop() else { break };
            if kind == Kind::Directory {
                for (name, status) in home.list(&path).ok()? {
                    pending.push((path.join(String::from_utf8(name).ok()?), status.kind));
                }
            } else if path.extension().is_some_and(|extension| extension == "jsonl") {
                let mut content = Vec::new();
                let length = home.file(&path).ok()?.take(room + 1).read_to_end(&mut content).ok()?;
                room = room.checked_sub(length as u64)?;
                logs.push((path, content));
            }
        }
        Some(Self {
            session: session.start.session.clone(),
            agent: session.start.agent.clone(),
            basis: basis_with_files(survey, spec),
            conversation: session.conversation.clone().filter(|_| !logs.is_empty())?,
            logs,
        })
    }

    /// Whether `spec` asks the same of the same agent, with no session in between but other judges'.
    pub fn is_continued_by(&self, survey: &Survey, spec: &SessionSpec) -> bool {
        let is_last =
            survey.change.latest_session_of(&spec.role.name).is_some_and(|last| last.start.session == self.session);
        is_last && self.agent == spec.role.agent_name && self.basis == basis_with_files(survey, spec)
    }

    pub fn put_in(&self, dirs: &SandboxDirs) -> Result<()> {
        let write = |path: &Path, content| dirs.write(SandboxDirs::HOME, &path.to_string_lossy(), content);
        self.logs.iter().try_for_each(|(path, content)| write(path, content))
    }
}
