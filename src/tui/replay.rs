//! A run as the dashboard would have shown it after each event. It has no way to act: it only folds the journal.

use std::time::{Duration, Instant};

use crossterm::event::{self, Event as Input, KeyCode};

use super::app::{App, Effect};
use super::news::News;
use super::pager::Page;
use super::pages::{self, Live, Tab};
use super::row::Row;
use super::{Screen, draw, keys, theme};
use crate::Result;
use crate::gate::GateDecision;
use crate::journal::Blobs;
use crate::model::*;
use crate::project::Project;
use crate::view::{self, Overview, Tone};

const PACE: Duration = Duration::from_millis(500);

pub fn replay(project: &Project, id: &StreamId) -> Result<()> {
    let mut film = Film::new(id, project.journal()?.records_after(0, Some(id))?);
    super::leave_on_trouble()?;
    let mut app = App { tab: Tab::Timeline, ..App::new(project.name(), theme::has_colour()) };
    let mut screen = Screen::take()?;
    let mut next_step = None::<Instant>;
    film.go_to(0, &mut app);
    loop {
        next_step.take_if(|_| film.is_at_end());
        let playing = if next_step.is_some() { " ▸" } else { "" };
        let time = view::clock(app.now, "%b %d %H:%M:%S");
        app.replay = Some(format!("{id} {}/{}{playing}  {time}", film.step + 1, film.ends.len()));
        if let Some(row) = app.row().filter(|_| app.page.is_none()) {
            app.hear(News::Page(row.summary.name.clone(), app.tab, film.page(row, &app, project)));
        }
        screen.0.draw(|frame| draw::draw(frame, &mut app))?;

        if let Some(at) = next_step
            && !event::poll(at.saturating_duration_since(Instant::now()))?
        {
            film.go_to(film.step + 1, &mut app);
            next_step = Some(Instant::now() + PACE);
            continue;
        }
        let input = event::read()?;
        let key = input.as_key_event().filter(|_| app.dialog.is_none()).map(|key| key.code);
        let step = match key {
            Some(KeyCode::Char('.')) => film.step + 1,
            Some(KeyCode::Char(',')) => film.step.saturating_sub(1),
            Some(KeyCode::Char('<')) => 0,
            Some(KeyCode::Char('>')) => usize::MAX,
            Some(KeyCode::Char(' ')) => {
                next_step = next_step.xor(Some(Instant::now() + PACE));
                if film.is_at_end() {
                    film.go_to(0, &mut app);
                }
                continue;
            }
            _ if quits(&mut app, input) => return Ok(()),
            _ => continue,
        };
        next_step = None;
        film.go_to(step, &mut app);
    }
}

/// No other effect is carried out here.
fn quits(app: &mut App, input: Input) -> bool {
    keys::handle(app, input) == Some(Effect::Quit)
}

struct Film {
    records: Vec<Record>,
    /// For each step: the event that there is something to say of, and where those that follow it in silence end.
    ends: Vec<(usize, usize)>,
    step: usize,
    /// As of that step, and how many records that is.
    stream: Stream,
    folded: usize,
}

impl Film {
    fn new(id: &StreamId, records: Vec<Record>) -> Self {
        let is_step = |at: &usize| !view::narrate(&records[*at].event).is_empty();
        let starts: Vec<_> = (0..records.len()).filter(is_step).collect();
        let ends = starts.iter().copied().zip(starts.iter().copied().skip(1).chain([records.len()])).collect();
        Self { records, ends, step: 0, stream: Stream::new(id.clone()), folded: 0 }
    }

    fn is_at_end(&self) -> bool {
        self.step + 1 >= self.ends.len()
    }

    /// Also selects the change that the step is about.
    fn go_to(&mut self, step: usize, app: &mut App) {
        self.step = step.min(self.ends.len().saturating_sub(1));
        let Some(&(start, end)) = self.ends.get(self.step) else { return };
        if end < self.folded {
            self.stream = Stream::new(self.stream.id.clone());
            self.folded = 0;
        }
        for record in self.records[self.folded..end].iter() {
            self.stream.apply(record);
        }
        self.folded = end;
        app.now = self.records[start].at;
        app.toast = None;

        let stream = &self.stream;
        let run = self.stream.run_summary();
        let summaries = stream.changes.iter().map(|change| stream.change_summary(change)).collect();
        let (leads, changes) = Overview::leads_and_changes(summaries);
        let row = |summary| Row::new(summary, run.as_ref(), self.decision(summary).map(Ok));
        let all = [leads, changes].concat();
        let rows: Vec<_> = all.iter().map(row).map(|row| row.among(&all)).collect();
        let listed =
            |name: &Option<ChangeName>| name.clone().filter(|it| rows.iter().any(|row| row.summary.name == *it));
        let selected = listed(&self.records[start].change).or(listed(&app.selected));
        // They keep the order in which they were opened, so that stepping moves nothing.
        app.selected = selected.or(rows.first().map(|row| row.summary.name.clone()));
        app.rows = Some(rows);
        app.page = None;
        app.pager = Default::default();
        app.pager.is_following = app.tab.grows();
    }

    /// What the gate had last said of the diff that the change then had.
    fn decision(&self, summary: &ChangeSummary) -> Option<GateDecision> {
        let recorded = self.stream.decisions.get(&summary.name).filter(|it| it.digest == summary.diff_sha256).cloned();
        let of_run = || RecordedDecision { digest: summary.diff_sha256.clone(), ..RecordedDecision::default() };
        let recorded = recorded.or((summary.state == ChangeState::Accepted).then(of_run));
        // Checks and reviews that are under way are about to overtake it.
        let is_overtaken = matches!(summary.state, ChangeState::Checking | ChangeState::Reviewing);
        let RecordedDecision { digest, tree, reasons, evidence, sandbox } = recorded.filter(|_| !is_overtaken)?;
        let accepted = reasons.is_empty();
        let change = summary.name.clone();
        let part = summary.part;
        Some(GateDecision {
            accepted,
            change,
            part,
            diff_sha256: digest,
            tree,
            reasons,
            evidence,
            ignored: Vec::new(),
            sandbox,
        })
    }

    fn page(&self, row: &Row, app: &App, project: &Project) -> Page {
        let name = &row.summary.name;
        let blobs = project.blobs();
        let Some(change) = self.stream.change(name) else { return Page::default() };
        // A lead that is no longer listed leaves its story to its only change.
        let is_own = |of: &ChangeName| of == name || app.rows().iter().all(|row| row.summary.name != *of);
        let records = self.records[..self.folded].iter().filter(|record| record.change.as_ref().is_none_or(is_own));
        let live = Live::new(row.steps.clone(), app.now);
        match app.tab {
            Tab::Summary => pages::summary(row, change, view::account(change, &blobs).as_deref(), &live),
            Tab::Terminal => sessions(records, &blobs),
            Tab::Diff => diff(change, project),
            Tab::Checks => {
                pages::checks(change, row.decision(), &live, |log| blobs.get(log).unwrap_or_else(|it| it.cause))
            }
            Tab::Findings => pages::findings(change, row.digest()),
            Tab::Timeline => pages::timeline(records),
            Tab::Plan => {
                let states = app.rows().iter().map(|row| (row.summary.name.clone(), row.state()));
                pages::plan(&self.stream, &states.map(|(name, (_, tone, word))| (name, (tone, word))).collect(), None)
            }
        }
    }
}

/// Each session with its calls, its refusals and its answer.
fn sessions<'a>(records: impl Iterator<Item = &'a Record>, blobs: &Blobs) -> Page {
    let mut page = Page::default();
    for event in records.map(|record| &record.event).filter(|event| event.session().is_some()) {
        for (tone, line) in view::narrate_in_full(event) {
            if matches!(event, Event::SessionStarted(_)) { page.heading(&line) } else { _ = page.marked(tone, &line) }
        }
        if let Event::SessionEnded { answer: Some(answer), .. } = event {
            page.quote(&blobs.get(answer).unwrap_or_else(|problem| problem.cause));
        }
    }
    if page.lines.is_empty() { pages::saying(Tone::Quiet, "No agent has worked on this change.") } else { page }
}

/// The journal has the names of the files, and git has their content for as long as it keeps the snapshot.
fn diff(change: &Change, project: &Project) -> Page {
    let Some(Snapshot { base, tree, digest, paths, .. }) = &change.workspace.snapshot else {
        return pages::saying(Tone::Quiet, "Nothing has been written yet.");
    };
    match project.repo().and_then(|repo| repo.keeping_nothing()?.patch(base, tree, false)) {
        Ok(files) => pages::diff(change, digest.as_ref(), &files, false),
        Err(_) => {
            let mut page = pages::saying(Tone::Attention, "Git no longer has this snapshot. It changed these files:");
            for path in paths {
                let _ = page.marked(Tone::Plain, path);
            }
            page
        }
    }
}
