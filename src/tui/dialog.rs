//! What can open at the foot of the dashboard: a question, a text to type, a problem, or the keys.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Paragraph};
use ratatui_textarea::{TextArea, WrapMode};

use super::help::{HELP, REPLAY_HELP};
use super::news::{Action, Choices, Program};
use super::task_form::TaskForm;
use super::theme::{span, style};
use crate::model::ChangeName;
use crate::view::Tone;
use crate::{Problem, text};

const YES_OR_NO: &str = "y yes · any other key no";

const EDITOR_WARNING: &str = "An agent wrote files there, and your editor runs outside the sandbox. It may obey them: \
    settings such as .vscode, .exrc or .dir-locals.el, and the build scripts that a language server runs. Read the diff \
    first, or use your editor's restricted mode. It starts outside the worktree, so open files from its listing.";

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
    /// Before the user's editor is shown files that an agent wrote.
    OpenEditor(ChangeName),
    Task(Box<TaskForm>),
    /// Without an action, it is a search.
    Input {
        action: Option<Action>,
        /// What sending it does, where the title does not say.
        note: Option<&'static str>,
        editor: Box<TextArea<'static>>,
    },
}

pub enum Answer {
    Pending(Dialog),
    Closed,
    Do(Action),
    Visit(Program, ChangeName),
    Search(String),
}

impl Dialog {
    pub fn input(mut action: Option<Action>) -> Self {
        if let Some(Action::Run(task)) = action {
            return Self::Task(Box::new(TaskForm::of(task)));
        }
        let mut editor = Box::new(TextArea::default());
        editor.set_cursor_line_style(Style::new());
        editor.set_wrap_mode(if action.is_some() { WrapMode::WordOrGlyph } else { WrapMode::None });
        editor.insert_str(action.as_mut().and_then(Action::text_mut).map(std::mem::take).unwrap_or_default());
        Self::Input { action, note: None, editor }
    }

    pub fn with_note(mut self, words: Option<&'static str>) -> Self {
        if let Self::Input { note, .. } = &mut self {
            *note = words;
        }
        self
    }

    pub fn to_retype(mut action: Action) -> Option<Self> {
        action.text_mut().is_some().then(|| Self::input(Some(action)))
    }

    pub fn handle(mut self, event: Event) -> Answer {
        let as_text = |pasted: &str| text::inert(&text::as_typed(pasted).replace('\r', "\n"));
        let key = match (&event, &mut self) {
            (Event::Key(key), _) => *key,
            (Event::Paste(pasted), Self::Input { editor, .. }) => {
                editor.insert_str(as_text(pasted));
                return Answer::Pending(self);
            }
            (Event::Paste(pasted), Self::Task(form)) => {
                form.paste(&as_text(pasted));
                return Answer::Pending(self);
            }
            _ => return Answer::Pending(self),
        };
        let is_control = |letter| key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter);
        match self {
            Self::Problem(_, Some(then)) => Answer::Pending(*then),
            Self::Confirm { action, .. } if key == KeyCode::Char('y').into() => Answer::Do(action),
            Self::OpenEditor(change) if key == KeyCode::Char('y').into() => Answer::Visit(Program::Editor, change),
            Self::Task(mut form) if key.code != KeyCode::Esc && !is_control('c') => match form.press(key) {
                Some(task) => Answer::Do(Action::Run(task)),
                None => Answer::Pending(Self::Task(form)),
            },
            Self::Input { mut action, note, mut editor } if key.code != KeyCode::Esc && !is_control('c') => {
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
                    _ if is_control('j') => editor.insert_newline(),
                    _ => _ = editor.input(key),
                }
                Answer::Pending(Self::Input { action, note, editor })
            }
            _ => Answer::Closed,
        }
    }

    /// Draws it upwards from the footer, and gives the area that it took.
    pub fn draw(&self, frame: &mut Frame, footer: Rect, choices: &Choices) -> Rect {
        let room = usize::from(footer.width.saturating_sub(4)).max(1);
        let wrapped = |tone: Tone, text: &str| -> Vec<Line> {
            textwrap::wrap(&text::inert(text), room).into_iter().map(|line| span(tone, line).into()).collect()
        };
        let (tone, title, keys, lines) = match self {
            Self::Input { action: None, editor, .. } => {
                frame.render_widget(" /", footer);
                frame.render_widget(&**editor, Rect { x: footer.x + 2, ..footer }.intersection(footer));
                return footer;
            }
            Self::Input { action: Some(action), note, editor } => {
                let title = match action {
                    Action::Send { change, .. } => format!("To the builder of {change}"),
                    Action::Comment { path, line: Some(line), .. } => format!("Comment on {path}:{line}"),
                    Action::Comment { path, .. } => format!("Comment on {path}"),
                    Action::Answer { question, .. } => {
                        format!("Answer {question}, with an option's number or your own words")
                    }
                    Action::Dismiss { finding, .. } => format!("Why does {finding} not apply?"),
                    _ => String::new(),
                };
                let note = note.map(|note| wrapped(Tone::Quiet, note)).unwrap_or_default();
                let keys = "Enter send · Ctrl-J new line · Esc cancel";
                let (area, inside) = boxed(frame, Tone::Busy, &title, keys, 5 + note.len());
                let heights = [Constraint::Length(note.len() as u16), Constraint::Fill(1)];
                let [above, below] = inside.layout(&Layout::vertical(heights));
                frame.render_widget(Paragraph::new(note), above);
                frame.render_widget(&**editor, below);
                return area;
            }
            Self::Task(form) => {
                let (title, other) = match form.interactive {
                    true => ("New task, with an interactive builder", "headless"),
                    false => ("New task", "interactive"),
                };
                let keys = format!("Enter start · ↑↓ fields · Ctrl-J new line · Tab {other} · Esc cancel");
                let (area, inside) = boxed(frame, Tone::Busy, title, &keys, TaskForm::HEIGHT);
                form.draw(inside, frame.buffer_mut(), choices);
                return area;
            }
            Self::OpenEditor(_) => {
                (Tone::Attention, "Open the worktree in your editor?", YES_OR_NO, wrapped(Tone::Plain, EDITOR_WARNING))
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
                (Tone::Attention, question.as_str(), YES_OR_NO, lines)
            }
        };
        let (area, inside) = boxed(frame, tone, title, keys, lines.len());
        frame.render_widget(Paragraph::new(lines), inside);
        area
    }
}

/// Gives its area, and that of its inside.
fn boxed(frame: &mut Frame, tone: Tone, title: &str, keys: &str, height: usize) -> (Rect, Rect) {
    let [_, area] =
        frame.area().layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(height.min(200) as u16 + 2)]));
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(style(tone)).padding(Padding::horizontal(1));
    let block = block
        .title(span(Tone::Plain, format!(" {title} ")).bold())
        .title_bottom(Line::from(format!(" {keys} ")).right_aligned());
    let inside = block.inner(area);
    frame.render_widget(block, area);
    (area, inside)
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
