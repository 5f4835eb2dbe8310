//! A tmux window for each session. A window only shows a session, so closing it, or tmux, loses nothing.

use std::sync::{Mutex, PoisonError};

use crate::Result;
use crate::engine::Engine;
use crate::model::{ChangeName, ChangeState, ChangeSummary, Part, RoleKind, SessionId, Work};
use crate::project::Project;
use crate::store::Update;
use crate::terminal::tmux;

#[derive(Default)]
pub struct Windows(Mutex<Option<Display>>);

struct Display {
    session: tmux::Session,
    project: Project,
    /// Found at the start, since an upgrade may replace the file.
    program: String,
}

impl Windows {
    pub fn show_in(&self, session: tmux::Session, project: &Project, engine: &Engine) -> Result<()> {
        let mut display = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let display = display.insert(Display { session, project: project.clone(), program: crate::os::own_program()? });
        let changes = project.journal()?.changes()?;
        let is_live = |change: &&ChangeSummary| change.state.is_working() || engine.console(&change.name).is_some();
        for change in changes.iter().filter(is_live) {
            display.restore(change, engine)?;
        }
        // An earlier supervisor may have left windows that are out of date.
        let panes = display.session.panes()?;
        let has_window =
            |change: &&ChangeSummary| panes.iter().any(|it| it.1.starts_with(&format!("{} ", change.name)));
        changes.iter().filter(has_window).try_for_each(|change| display.show(change))
    }

    pub fn update(&self, Update { summary, is_gone }: &Update) {
        if let Some(display) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            // The user may have closed tmux; `launch` brings the windows back.
            let _ = if *is_gone { display.close(summary) } else { display.show(summary) };
            // A run's lead speaks for its changes, unless one of them needs the user.
            let is_news = summary.part != Part::Member || summary.state == ChangeState::Waiting;
            if !is_gone
                && summary.run.is_some()
                && is_news
                && !summary.state.is_working()
                && summary.state != ChangeState::Done
            {
                let _ = display.ring(summary);
            }
        }
    }
}

/// One of a change's windows.
struct Window {
    id: String,
    role: String,
    /// The session that it shows, or that opened the terminal that it shows.
    shows: String,
}

/// The one with the latest session comes last.
fn windows_of(session: &tmux::Session, change: &ChangeName) -> Result<Vec<Window>> {
    let parse = |(id, key): (String, String)| {
        let (shows, role) = key.strip_prefix(&format!("{change} "))?.split_once(' ')?;
        Some(Window { id, role: role.to_owned(), shows: shows.to_owned() })
    };
    let mut windows: Vec<_> = session.panes()?.into_iter().filter_map(parse).collect();
    windows.sort_by_key(|window| (window.shows.len(), window.shows.clone()));
    Ok(windows)
}

/// Makes current the window of a change's interactive builder, or else of its latest session. Says whether it could.
pub fn select_window(session: &tmux::Session, change: &ChangeSummary) -> bool {
    let windows = windows_of(session, &change.name).unwrap_or_default();
    let is_meant = |window: &&Window| change.terminal.as_ref().is_none_or(|terminal| terminal.as_str() == window.shows);
    windows.iter().rfind(is_meant).is_some_and(|window| session.select(&window.id).is_ok())
}

impl Display {
    /// A session takes over the window of the one before it in its role.
    fn open(&self, change: &ChangeSummary, role: &str, shows: &SessionId, is_terminal: bool) -> Result<()> {
        let windows = windows_of(&self.session, &change.name)?;
        let name = change.name.as_str();
        let window = windows.iter().find(|window| window.role == role);
        if window.is_some_and(|window| window.shows == shows.as_str()) {
            return Ok(());
        }
        let root = self.project.root.to_string_lossy();
        let mut command = vec![self.program.as_str(), "attach", name, "--stay", "--root", &root];
        command.extend((!is_terminal).then_some(["--session", shows.as_str()]).into_iter().flatten());
        self.session
            .show(window.map(|window| window.id.as_str()), &format!("{name} {shows} {role}"), &command)
            .map(drop)
    }

    /// The window of the latest session has the state in its name.
    fn show(&self, change: &ChangeSummary) -> Result<()> {
        if change.state.has_landed() {
            return self.close(change);
        }
        let Some(latest) = &change.session else { return Ok(()) };
        if matches!(change.state, ChangeState::Reading | ChangeState::Building | ChangeState::Reviewing) {
            let shows = latest.terminal.as_ref().unwrap_or(&latest.session);
            self.open(change, latest.role.as_str(), shows, latest.terminal.is_some())?;
        }
        for Window { id, role, .. } in windows_of(&self.session, &change.name)? {
            let is_latest = role == latest.role.as_str();
            let title = if is_latest {
                format!("{} {}", change.name, change.state)
            } else {
                format!("{} ({role})", change.name)
            };
            self.session.rename(&id, &title)?;
        }
        Ok(())
    }

    /// In the window that has the state in its name. The dashboard rings for itself.
    fn ring(&self, change: &ChangeSummary) -> Result<()> {
        let is_latest = |window: &&Window| change.session.as_ref().is_some_and(|it| it.role.as_str() == window.role);
        windows_of(&self.session, &change.name)?.iter().filter(is_latest).try_for_each(|it| self.session.ring(&it.id))
    }

    /// After tmux was closed: the windows of a change's interactive builder and of whatever is at work.
    fn restore(&self, change: &ChangeSummary, engine: &Engine) -> Result<()> {
        let turn =
            self.project.journal()?.change(change.name.as_str())?.1.sessions_of(RoleKind::Writer).next_back().cloned();
        if let Some((turn, terminal)) =
            turn.zip(change.terminal.as_ref()).filter(|_| engine.console(&change.name).is_some())
        {
            self.open(change, turn.start.role.as_str(), terminal, true)?;
        }
        for activity in change.running.iter().filter(|_| change.state == ChangeState::Reviewing) {
            if let Work::Session { role, session } = &activity.work {
                self.open(change, role.as_str(), session, false)?;
            }
        }
        self.show(change)
    }

    fn close(&self, change: &ChangeSummary) -> Result<()> {
        windows_of(&self.session, &change.name)?.iter().try_for_each(|window| self.session.close(&window.id))
    }
}
