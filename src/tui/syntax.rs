//! Syntax colour, in the terminal's own palette.

use std::path::Path;
use std::sync::LazyLock;

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use two_face::re_exports::syntect::easy::HighlightLines;
use two_face::re_exports::syntect::highlighting::Theme;
use two_face::re_exports::syntect::parsing::SyntaxSet;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra()[two_face::theme::EmbeddedThemeName::Ansi].clone());

/// Colours consecutive lines of one file.
pub struct Painter(HighlightLines<'static>);

impl Painter {
    pub fn for_file(path: &str) -> Option<Self> {
        let names = [Path::new(path).file_name(), Path::new(path).extension()];
        let syntax = names.into_iter().find_map(|name| SYNTAXES.find_syntax_by_extension(name?.to_str()?))?;
        Some(Self(HighlightLines::new(syntax, &THEME)))
    }

    pub fn paint(&mut self, line: &str) -> Option<Line<'static>> {
        // Some grammars take minutes over a minified line.
        let parts = (line.len() <= 500).then(|| self.0.highlight_line(line, &SYNTAXES).ok())??;
        let spans = parts.into_iter().map(|(style, text)| {
            // This theme marks a palette entry by a zero alpha. Black and white would vanish on some backgrounds.
            let colour = Some(style.foreground).filter(|it| it.a == 0 && (1..=6).contains(&it.r));
            Span::styled(text.to_owned(), Style::new().fg(colour.map_or(Color::Reset, |it| Color::Indexed(it.r))))
        });
        Some(spans.collect())
    }
}
