//! Makes the page that is on screen, and keeps it current.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::live::Follower;
use super::news::News;
use super::pager::Page;
use super::pages::{self, Scrollback, Tab};
use super::row::Row;
use crate::Result;
use crate::daemon::{self, requests};
use crate::model::{Change, ChangeState};
use crate::project::Project;
use crate::view::{self, Tone};

const TICK: Duration = Duration::from_millis(150);

/// The row changes whenever anything that a page shows does, apart from live output.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub row: Row,
    pub tab: Tab,
    /// For the plan: how each change of the run stands by now.
    pub states: pages::States,
}

pub fn load_in_background(project: Project, news: Sender<News>) -> Sender<Option<Wanted>> {
    let (sender, wishes) = mpsc::channel::<Option<Wanted>>();
    std::thread::spawn(move || {
        let mut loader: Option<Loader> = None;
        loop {
            match wishes.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
                Ok(wish) => {
                    let wanted = wishes.try_iter().last().unwrap_or(wish);
                    let is_same = |old: &Loader| {
                        wanted.as_ref().is_some_and(|it| it.row.summary.name == old.wanted.row.summary.name)
                    };
                    let old = loader.take().filter(is_same);
                    let is_shown = old.as_ref().map(|old| old.wanted.tab) == wanted.as_ref().map(|it| it.tab);
                    let scrollback = old.map(|old| old.scrollback).unwrap_or_default();
                    loader = wanted.map(|wanted| Loader {
                        follower: Follower::of(wanted.row.steps.clone()),
                        wanted,
                        is_shown,
                        change: None,
                        scrollback,
                        live: None,
                        passes: 0,
                    });
                }
            }
            if let Some(loader) = &mut loader
                && let Some(page) =
                    loader.next_page(&project).unwrap_or_else(|it| Some(pages::saying(Tone::Bad, &it.to_string())))
            {
                let _ = news.send(News::Page(loader.wanted.row.summary.name.clone(), loader.wanted.tab, page));
            }
        }
    });
    sender
}

struct Loader {
    wanted: Wanted,
    /// An earlier version of this page is on screen.
    is_shown: bool,
    change: Option<Change>,
    scrollback: Scrollback,
    follower: Follower,
    /// An interactive agent's screen, or the journal's head, as last shown.
    live: Option<String>,
    passes: u32,
}

impl Loader {
    /// Nothing when the last page still holds.
    fn next_page(&mut self, project: &Project) -> Result<Option<Page>> {
        let Wanted { row, tab, states } = &self.wanted;
        let name = &row.summary.name;
        self.passes = self.passes.saturating_add(1);
        let is_first = self.passes == 1;
        if is_first {
            self.change = Some(project.journal()?.change(name.as_str())?.1);
        }
        let Some(change) = &self.change else { return Ok(None) };
        let live = match tab {
            Tab::Terminal if change.terminal().is_some() => {
                daemon::call_if_running(project, requests::Peek { change: name.clone() }).ok().flatten().flatten()
            }
            // They show what the row does not: other changes, and refusals.
            Tab::Plan | Tab::Timeline => Some(project.journal()?.head()?.to_string()),
            _ => None,
        };
        let has_grown = *tab == Tab::Terminal && self.scrollback.catch_up(change, &project.journal_dir);
        let has_command = row.steps.iter().any(|step| !step.is_session());
        let shows_steps = *tab == Tab::Summary || matches!(tab, Tab::Terminal | Tab::Checks) && has_command;
        let has_moved_on = shows_steps && self.follower.catch_up(&project.journal_dir);
        // A diff is shown at once, and then again in colour. Later versions come in colour, so as not to flicker.
        let lacks_colour = *tab == Tab::Diff && self.passes == 2 && !self.is_shown;
        let is_due = is_first || has_grown || has_moved_on || live != self.live || lacks_colour;
        self.live = live;
        if !is_due {
            return Ok(None);
        }
        let blobs = project.blobs();
        let answer =
            || blobs.get(&change.planning.documents.last().filter(|_| change.state() == ChangeState::Done)?.1).ok();
        Ok(Some(match tab {
            Tab::Summary => {
                let account = view::account(change, &blobs).or_else(answer);
                pages::summary(row, change, account.as_deref(), &self.follower.live)
            }
            Tab::Terminal => pages::terminal(self.scrollback.page(self.live.as_deref()), row, &self.follower.live),
            Tab::Diff
                if !change.workspace.has_worktree
                    && !change.spec.kind.is_by_hand()
                    && change.landed().is_none()
                    && !change.planning.has_opened_plan =>
            {
                pages::saying(Tone::Quiet, "Nothing has been written yet.")
            }
            Tab::Diff => {
                let patch = project.patch(change.clone(), false)?;
                pages::diff(change, patch.digest.as_ref(), &patch.files, !is_first || self.is_shown)
            }
            Tab::Checks => {
                let log = |hash: &_| blobs.get(hash).unwrap_or_else(|problem| problem.cause);
                pages::checks(change, row.decision(), &self.follower.live, log)
            }
            Tab::Findings => pages::findings(change, row.digest()),
            Tab::Plan => {
                let journal = project.journal()?;
                let stream = journal.stream(&journal.locate(name.as_str())?.0)?;
                pages::plan(&stream, states, project.repo()?.find_target(&change.spec.target)?.as_ref())
            }
            Tab::Timeline => {
                let journal = project.journal()?;
                let mut records = journal.records_after(0, journal.stream_of(name)?.as_ref())?;
                records.retain(|record| record.change.as_ref().is_none_or(|change| change == name));
                pages::timeline(&records)
            }
        }))
    }
}
