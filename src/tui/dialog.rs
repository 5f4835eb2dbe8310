//! What can open at the foot of the dashboard: a question, a text to type, a problem, or the keys.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget};
use ratatui_textarea::{TextArea, WrapMode};

use super::help::{HELP, REPLAY_HELP};
use super::news::Action;
use super::theme::{span, style};
use crate::view::Tone;
use crate::{Problem, text};

pub enum Dialog {
    Help,
    ReplayHelp,
    /// With the dialog to go back to, so that an error loses no typing.
    Problem(Problem, Option<Box<Dialog>>),
    Confirm {
        question: String,
        details: Vec<(Tone, String)>,
        action: Action,
    },
    /// Without an action, it is a search.
    Input {
        action: Option<Action>,
        editor: Box<TextArea<'static>>,
    },
}

pub enum Answer {
    Pending(Dialog),
    Closed,
    Do(Action),
    Search(String),
}

impl Dialog {
    pub fn input(mut action: Option<Action>) -> Self {
        let mut editor = Box::new(TextArea::default());
        editor.set_cursor_line_style(Style::new());
        editor.set_wrap_mode(if action.is_some() { WrapMode::WordOrGlyph } else { WrapMode::None });
        editor.insert_str(action.as_mut().and_then(Action::text_mut).map(std::mem::take).unwrap_or_default());
        Self::Input { action, editor }
    }

    pub fn to_retype(mut action: Action) -> Option<Self> {
        action.text_mut().is_some().then(|| Self::input(Some(action)))
    }

    pub fn handle(mut self, event: Event) -> Answer {
        let key = match (&event, &mut self) {
            (Event::Key(key), _) => *key,
            (Event::Paste(pasted), Self::Input { editor, .. }) => {
                editor.insert_str(text::inert(&text::as_typed(pasted).replace('\r', "\n")));
                return Answer::Pending(self);
            }
            _ => return Answer::Pending(self),
        };
        let is_control = |letter| key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter);
        match self {
            Self::Problem(_, Some(then)) => Answer::Pending(*then),
            Self::Confirm { action, .. } if key == KeyCode::Char('y').into() => Answer::Do(action),
            Self::Input { mut action, mut editor } if key.code != KeyCode::Esc && !is_control('c') => {
                let typed = editor.lines().join("\n");
                match (key.code, &mut action) {
                    (KeyCode::Enter, None) => return Answer::Search(typed),
                    (KeyCode::Enter, Some(_)) if typed.trim().is_empty() => {}
                    (KeyCode::Enter, Some(action)) if key.modifiers.is_empty() => {
                        if let Some(text) = action.text_mut() {
                            text.clone_from(&typed);
                        }
                        return Answer::Do(action.clone());
                    }
                    (KeyCode::Tab, Some(Action::Run { interactive, .. })) => *interactive = !*interactive,
                    _ if is_control('j') => editor.insert_newline(),
                    _ => _ = editor.input(key),
                }
                Answer::Pending(Self::Input { action, editor })
            }
            _ => Answer::Closed,
        }
    }

    /// Draws it upwards from the footer, and gives the area that it took.
    pub fn draw(&self, frame: &mut Frame, footer: Rect) -> Rect {
        let room = usize::from(footer.width.saturating_sub(4)).max(1);
        let wrapped = |tone: Tone, text: &str| -> Vec<Line> {
            textwrap::wrap(&text::inert(text), room).into_iter().map(|line| span(tone, line).into()).collect()
        };
        let (tone, title, keys, lines) = match self {
            Self::Input { action: None, editor } => {
                frame.render_widget(" /", footer);
                frame.render_widget(&**editor, Rect { x: footer.x + 2, ..footer }.intersection(footer));
                return footer;
            }
            Self::Input { action: Some(action), editor } => {
                let (title, switch) = match action {
                    Action::Run { interactive: false, .. } => ("New task".to_owned(), "Tab interactive · "),
                    Action::Run { .. } => ("New task, with an interactive builder".to_owned(), "Tab headless · "),
                    Action::Send { change, .. } => (format!("To the builder of {change}"), ""),
                    Action::Comment { path, line: Some(line), .. } => (format!("Comment on {path}:{line}"), ""),
                    Action::Comment { path, .. } => (format!("Comment on {path}"), ""),
                    Action::Answer { question, .. } => {
                        (format!("Answer {question}, with an option's number or your own words"), "")
                    }
                    Action::Dismiss { finding, .. } => (format!("Why does {finding} not apply?"), ""),
                    _ => (String::new(), ""),
                };
                let keys = format!("Enter send · Ctrl-J new line · {switch}Esc cancel");
                return boxed(frame, Tone::Busy, &title, &keys, 5, &**editor);
            }
            Self::Help => (Tone::Busy, "Keys", "any key closes", help(&HELP)),
            Self::ReplayHelp => (Tone::Busy, "Keys", "any key closes", help(&REPLAY_HELP)),
            Self::Problem(Problem { cause, next, .. }, _) => {
                let lines = [
                    wrapped(Tone::Plain, &text::excerpt(cause, 700)),
                    vec![Line::default()],
                    wrapped(Tone::Quiet, next),
                ];
                (Tone::Bad, "That did not work", "any key closes", lines.concat())
            }
            Self::Confirm { question, details, .. } => {
                let lines = details.iter().flat_map(|(tone, text)| wrapped(*tone, text)).collect();
                (Tone::Attention, question.as_str(), "y yes · any other key no", lines)
            }
        };
        boxed(frame, tone, title, keys, lines.len(), Paragraph::new(lines))
    }
}

fn boxed(frame: &mut Frame, tone: Tone, title: &str, keys: &str, height: usize, content: impl Widget) -> Rect {
    let [_, area] =
        frame.area().layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(height.min(200) as u16 + 2)]));
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(style(tone)).padding(Padding::horizontal(1));
    let block = block
        .title(span(Tone::Plain, format!(" {title} ")).bold())
        .title_bottom(Line::from(format!(" {keys} ")).right_aligned());
    frame.render_widget(content, block.inner(area));
    frame.render_widget(block, area);
    area
}

fn help(keys: &[(&str, &str)]) -> Vec<Line<'static>> {
    let cell = |(key, meaning): &(&str, &str)| {
        [span(Tone::Busy, format!("{key:>9} ")), span(Tone::Plain, format!("{meaning:<26}"))]
    };
    let (left, right) = keys.split_at(keys.len().div_ceil(2));
    let mut lines: Vec<_> =
        left.iter().zip(right).map(|(left, right)| Line::from([cell(left), cell(right)].concat())).collect();
    let marks =
        [(Tone::Good, "✓ passed"), (Tone::Bad, "✗ failed"), (Tone::Busy, "▸ running"), (Tone::Quiet, "○ not run")];
    let marks = marks.into_iter().chain([(Tone::Attention, "~ no longer holds")]);
    lines.extend([Line::default(), marks.map(|(tone, mark)| span(tone, format!("  {mark} "))).collect()]);
    lines
}
