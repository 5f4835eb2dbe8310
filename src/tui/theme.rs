//! Only the terminal's own palette and attributes are used, so that any theme, light or dark, stays readable.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::text;
use crate::view::Tone;

pub fn has_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        let _ = cell.set_fg(Color::Reset).set_bg(Color::Reset);
    }
}

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Quiet => Style::new().dim(),
        Tone::Good => Style::new().green(),
        Tone::Bad => Style::new().red(),
        Tone::Attention => Style::new().yellow(),
        Tone::Busy => Style::new().cyan(),
    }
}

/// Any text as part of one line, whoever wrote it.
pub fn span(tone: Tone, text: impl AsRef<str>) -> Span<'static> {
    Span::styled(text::inert(text.as_ref()).replace('\t', "    ").replace('\n', " "), style(tone))
}
