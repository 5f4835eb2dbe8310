//! The dashboard's state. It does no I/O: news comes in, and effects go out.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use ratatui::layout::Rect;

use super::detail::Wanted;
use super::dialog::Dialog;
use super::news::{Action, Choices, News, Program};
use super::pager::{Page, Pager, Subject};
use super::pages::Tab;
use super::row::{Group, Row};
use crate::Problem;
use crate::model::{ChangeName, Digest, Part};
use crate::view::Tone;

#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Bell,
    Do(Action),
    /// Find out what a new task can be given.
    ListChoices,
    /// Hand the terminal to another program.
    Visit(Program, ChangeName),
}

pub struct App {
    pub project: String,
    pub has_colour: bool,
    pub now: Timestamp,
    /// Absent until the journal has been read.
    pub rows: Option<Vec<Row>>,
    pub older: usize,
    /// Where a replay stands, in words. Absent when the dashboard is live.
    pub replay: Option<String>,
    pub trouble: Option<Problem>,
    pub selected: Option<ChangeName>,
    pub tab: Tab,
    /// Absent while it is being made.
    pub page: Option<Page>,
    pub pager: Pager,
    /// Where to put the cursor when the page arrives.
    pub destination: Option<Subject>,
    pub is_in_detail: bool,
    pub is_zoomed: bool,
    pub query: Option<String>,
    pub dialog: Option<Dialog>,
    pub choices: Choices,
    pub toast: Option<(Tone, String, Timestamp)>,
    pub layout: Layout,
}

/// Where things were last drawn, for the mouse.
#[derive(Default)]
pub struct Layout {
    pub list: Rect,
    pub first_row: usize,
    /// The row that each line of the list belongs to.
    pub rows: Vec<usize>,
    pub tabs: Vec<(Rect, Tab)>,
    pub page: Rect,
}

impl App {
    pub fn new(project: String, has_colour: bool) -> Self {
        Self {
            project,
            has_colour,
            now: Timestamp::now(),
            rows: None,
            older: 0,
            replay: None,
            trouble: None,
            selected: None,
            tab: Tab::Summary,
            page: None,
            pager: Pager::default(),
            destination: None,
            is_in_detail: false,
            is_zoomed: false,
            query: None,
            dialog: None,
            choices: Choices::default(),
            toast: None,
            layout: Layout::default(),
        }
    }

    pub fn rows(&self) -> &[Row] {
        self.rows.as_deref().unwrap_or_default()
    }

    pub fn position(&self) -> Option<usize> {
        self.rows().iter().position(|row| Some(&row.summary.name) == self.selected.as_ref())
    }

    pub fn row(&self) -> Option<&Row> {
        self.rows().get(self.position()?)
    }

    pub fn wanted(&self) -> Option<Wanted> {
        let row = self.row()?.clone();
        let of_run = self.rows().iter().filter(|other| self.tab == Tab::Plan && other.summary.run == row.summary.run);
        let states = of_run
            .map(|other| (other.summary.name.clone(), other.state()))
            .map(|(name, (_, tone, word))| (name, (tone, word)))
            .collect();
        Some(Wanted { row, tab: self.tab, states })
    }

    pub fn is_loading(&self) -> bool {
        self.trouble.is_none() && (self.rows.is_none() || (self.page.is_none() && self.row().is_some()))
    }

    /// The digest of the diff that the user is reading, or else the one in the row.
    pub fn digest_on_screen(&self) -> Option<Digest> {
        self.page.as_ref().and_then(|page| page.digest.as_ref()).or(self.row()?.digest()).cloned()
    }

    pub fn subject(&self) -> Option<&Subject> {
        Some(&self.page.as_ref()?.lines.get(self.pager.cursor)?.subject)
    }

    pub fn select(&mut self, position: usize) {
        let row = self.rows().get(position).or(self.rows().last());
        self.show(row.map(|row| row.summary.name.clone()), self.tab);
    }

    pub fn show(&mut self, change: Option<ChangeName>, tab: Tab) {
        if (&change, tab) != (&self.selected, self.tab) {
            self.selected = change;
            self.tab = tab;
            self.page = None;
            self.pager = Pager::default();
            self.pager.is_following = tab.grows();
        }
    }

    pub fn tell(&mut self, tone: Tone, text: impl Into<String>) {
        self.toast = Some((tone, text.into(), self.now));
    }

    /// Goes to a finding or a file in the diff.
    pub fn go_to(&mut self, subject: Subject) {
        self.show(self.selected.clone(), Tab::Diff);
        let Some(page) = &self.page else { return self.destination = Some(subject) };
        self.pager.seek(page, true, |line| match subject.finding {
            Some(_) if page.lines.iter().any(|line| line.subject == subject) => line.subject == subject,
            _ => line.is_heading && line.subject.path == subject.path,
        });
    }

    pub fn hear(&mut self, news: News) -> Option<Effect> {
        match news {
            News::Rows(Ok(rows)) => return self.update(rows),
            News::Rows(Err(problem)) => self.trouble = Some(problem),
            News::Choices(choices) => self.choices = choices,
            News::Older(count) => self.older = count,
            News::Page(change, tab, page) if (Some(&change), tab) == (self.selected.as_ref(), self.tab) => {
                self.page = Some(page);
                if let Some(subject) = self.destination.take() {
                    self.go_to(subject);
                }
            }
            News::Page(..) => {}
            News::Started(change) => {
                self.tell(Tone::Busy, format!("Started {change}."));
                self.show(Some(change), Tab::Terminal);
            }
            News::Done(Ok((tone, text))) => self.tell(tone, text),
            News::Done(Err(problem)) => self.report(problem, None),
            News::Undelivered(problem, action) => self.report(problem, Some(*action)),
        }
        None
    }

    fn report(&mut self, problem: Problem, unsent: Option<Action>) {
        self.toast = None;
        let then = self.dialog.take().or(unsent.and_then(Dialog::to_retype));
        self.dialog = Some(Dialog::Problem(problem, then.map(Box::new)));
    }

    fn update(&mut self, mut rows: Vec<Row>) -> Option<Effect> {
        // A run's rows stay together, lead first, in the place of the one that needs the user most.
        let family = |row: &Row| match (&row.summary.run, row.summary.part) {
            (Some(run), Part::Member) => run.to_string(),
            _ => row.summary.name.to_string(),
        };
        let mut places = HashMap::new();
        for row in &rows {
            let group = row.state().0;
            let since = Reverse(if group == Group::Done { row.summary.updated_at } else { row.summary.opened_at });
            let in_queue = row.place_in_queue().unwrap_or(usize::MAX);
            places
                .entry(family(row))
                .and_modify(|place: &mut (Group, _, _)| place.0 = place.0.min(group))
                .or_insert((group, in_queue, since));
        }
        rows.sort_by_cached_key(|row| (places[&family(row)], row.summary.part != Part::Lead));
        let old: HashMap<_, _> = self.rows().iter().map(|old| (&old.summary.name, old)).collect();
        let before = |row: &Row| old.get(&row.summary.name);
        let has_stopped = |row: &Row| {
            let was_working = before(row).map_or(self.rows.is_some(), |old| old.summary.state.is_working());
            let has_new_question =
                row.summary.questions.len() > before(row).map_or(usize::MAX, |old| old.summary.questions.len());
            // A run's lead speaks for its changes.
            let is_run = row.summary.run.is_some() && row.summary.part != Part::Member;
            let state = row.summary.state;
            has_new_question || (is_run && was_working && !state.is_working() && !state.is_in_line())
        };
        let bell = rows.iter().any(has_stopped).then_some(Effect::Bell);
        // A change that has only just been started may not be listed yet.
        let position = self.position().or(self.selected.is_none().then_some(0));
        self.rows = Some(rows);
        self.trouble = None;
        // A lead that has handed over to its one change is no longer listed.
        let is_heir = |row: &Row| {
            row.summary.run.as_ref().map(|run| run.as_str()) == self.selected.as_ref().map(|it| it.as_str())
        };
        let position = self.selected.as_ref().and(self.rows().iter().position(is_heir)).or(position);
        if let Some(position) = position.filter(|_| self.row().is_none()) {
            self.select(position);
        }
        bell
    }
}
