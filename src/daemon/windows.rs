//! A tmux window for each session. A window only shows a session, so closing it, or tmux, loses nothing.

use std::sync::{Mutex, PoisonError};

use crate::Result;
use crate::engine::Update;
use crate::model::{ChangeState, ChangeSummary};
use crate::process::tmux;
use crate::project::Project;

#[derive(Default)]
pub struct Windows(Mutex<Option<Display>>);

struct Display {
    session: tmux::Session,
    project: Project,
    /// Found at the start, since an upgrade may replace the file.
    program: String,
}

impl Windows {
    pub fn show_in(&self, session: tmux::Session, project: &Project) -> Result<()> {
        let mut display = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let display =
            display.insert(Display { session, project: project.clone(), program: crate::process::own_program()? });
        let changes = project.journal()?.changes()?;
        changes.iter().filter(|change| change.state.is_working()).try_for_each(|change| display.show(change))
    }

    pub fn update(&self, Update { summary, is_gone }: &Update) {
        if let Some(display) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            let is_done = *is_gone || matches!(summary.state, ChangeState::Landed | ChangeState::Overridden);
            // The user may have closed tmux; `launch` brings the windows back.
            let _ = if is_done { display.close(summary) } else { display.show(summary) };
        }
    }
}

impl Display {
    /// The id, role and session of each of a change's windows.
    fn windows_of(&self, change: &ChangeSummary) -> Result<Vec<[String; 3]>> {
        let parse = |(id, key): (String, String)| {
            let (session, role) = key.strip_prefix(&format!("{} ", change.name))?.split_once(' ')?;
            Some([id, role.to_owned(), session.to_owned()])
        };
        Ok(self.session.windows()?.into_iter().filter_map(parse).collect())
    }

    /// A session takes over the window of the one before it in its role. The latest one's name has the state.
    fn show(&self, change: &ChangeSummary) -> Result<()> {
        let (Some(latest), name) = (&change.session, &change.name) else { return Ok(()) };
        let (same_role, others): (Vec<_>, Vec<_>) =
            self.windows_of(change)?.into_iter().partition(|[_, role, _]| role == latest.role.as_str());
        for [id, role, _] in others {
            self.session.rename(&id, &format!("{name}:{role}"))?;
        }
        let title = format!("{name}:{} {}", latest.role, change.state);
        match same_role.first() {
            Some([id, _, session]) if session == latest.session.as_str() => self.session.rename(id, &title),
            None if !matches!(change.state, ChangeState::Building | ChangeState::Reviewing) => Ok(()),
            window => {
                let root = self.project.root.to_string_lossy();
                let command = [
                    &self.program,
                    "attach",
                    name.as_str(),
                    "--session",
                    latest.session.as_str(),
                    "--stay",
                    "--root",
                    &root,
                ];
                let key = format!("{name} {} {}", latest.session, latest.role);
                self.session.show(window.map(|[id, ..]| id.as_str()), &key, &title, &command.map(str::to_owned))
            }
        }
    }

    fn close(&self, change: &ChangeSummary) -> Result<()> {
        self.windows_of(change)?.iter().try_for_each(|[id, ..]| self.session.close(id))
    }
}
