//! The box in which a new task is typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use ratatui_textarea::{TextArea, WrapMode};

use super::news::{Choices, NewTask};
use super::theme::span;
use crate::view::Tone;

const LABELS: [&str; 5] = ["Task", "Name", "Route", "Agent", "Target"];
const TASK_ROWS: u16 = 4;

pub struct TaskForm {
    /// In the order of the labels.
    fields: [TextArea<'static>; 5],
    focus: usize,
    pub interactive: bool,
}

impl TaskForm {
    pub const HEIGHT: usize = TASK_ROWS as usize + LABELS.len() - 1;

    pub fn of(NewTask { task, name, route, agent, target, interactive }: NewTask) -> Self {
        let mut fields = [task, name, route, agent, target].map(|text| {
            let mut field = TextArea::default();
            field.set_cursor_line_style(Style::new());
            field.insert_str(text);
            field
        });
        fields[0].set_wrap_mode(WrapMode::WordOrGlyph);
        let mut form = Self { fields, focus: 0, interactive };
        form.focus_on(0);
        form
    }

    pub fn typed(&self) -> NewTask {
        let [task, rest @ ..] = self.fields.each_ref().map(|field| field.lines().join("\n"));
        let [name, route, agent, target] = rest.map(|text| text.trim().to_owned());
        NewTask { task, name, route, agent, target, interactive: self.interactive }
    }

    fn focus_on(&mut self, focus: usize) {
        self.focus = focus.min(LABELS.len() - 1);
        for (position, field) in self.fields.iter_mut().enumerate() {
            field.set_cursor_style(if position == self.focus { Style::new().reversed() } else { Style::new() });
        }
    }

    pub fn paste(&mut self, text: &str) {
        let text = if self.focus == 0 { text.to_owned() } else { text.replace('\n', " ") };
        self.fields[self.focus].insert_str(text);
    }

    /// Gives the task when it is to be started.
    pub fn press(&mut self, key: KeyEvent) -> Option<NewTask> {
        let breaks_line = key.code == KeyCode::Enter
            || key.modifiers == KeyModifiers::CONTROL && matches!(key.code, KeyCode::Char('j' | 'm'));
        let field = &mut self.fields[self.focus];
        match key.code {
            KeyCode::Enter if key.modifiers.is_empty() => {
                self.focus_on(0);
                return Some(self.typed()).filter(|typed| !typed.task.trim().is_empty());
            }
            _ if breaks_line && self.focus == 0 => field.insert_newline(),
            _ if breaks_line => {}
            KeyCode::Tab => self.interactive = !self.interactive,
            KeyCode::Up | KeyCode::Down => {
                let before = field.cursor();
                field.input(key);
                if field.cursor() == before {
                    self.focus_on(self.focus.saturating_add_signed(if key.code == KeyCode::Up { -1 } else { 1 }));
                }
            }
            _ => _ = field.input(key),
        }
        None
    }

    /// What each field stands for while it is empty.
    fn hints(&self, choices: &Choices) -> [String; 5] {
        let usual_or = |usual: &str, others: &[String]| match others {
            [] => usual.to_owned(),
            others => format!("{usual}; or {}", others.join(", ")),
        };
        let route = match choices.routes.split_first() {
            _ if self.interactive => crate::workflow::planning::PLAIN_ROUTE.to_owned(),
            Some((usual, others)) => usual_or(usual, others),
            None => "as configured".to_owned(),
        };
        [
            "what to do".to_owned(),
            "made from the task".to_owned(),
            route,
            usual_or("as configured", &choices.agents),
            choices.target.clone().unwrap_or("a branch".to_owned()),
        ]
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer, choices: &Choices) {
        let heights = [TASK_ROWS, 1, 1, 1, 1].map(Constraint::Length);
        let rows: [Rect; 5] = area.layout(&Layout::vertical(heights));
        for (position, (row, hint)) in rows.into_iter().zip(self.hints(choices)).enumerate() {
            let [label, value] = row.layout(&Layout::horizontal([Constraint::Length(8), Constraint::Fill(1)]));
            let has_focus = position == self.focus;
            let name = LABELS[position];
            Line::from(if has_focus { span(Tone::Busy, name).bold() } else { span(Tone::Plain, name) })
                .render(label, buffer);
            let field = &self.fields[position];
            if field.is_empty() {
                let cursor = has_focus.then(|| " ".reversed());
                Line::from_iter(cursor.into_iter().chain([span(Tone::Quiet, hint)])).render(value, buffer);
            } else if !value.is_empty() {
                field.render(value, buffer);
            }
        }
    }
}
