//! Turning the emulator's picture into output for a viewer.

use vt100::Parser;

use super::Size;
use super::requests::Requests;

/// One viewer's terminal as we last left it, so that only differences are sent.
#[derive(Default)]
pub(super) struct View {
    mirror: Option<Parser>,
    scrolled: usize,
}

impl View {
    pub fn frame(&mut self, parser: &Parser<Requests>, size: Size) -> String {
        let screen = parser.screen();
        let Size { rows, columns } = size;
        let mut frame = String::new();
        let mirror = match &mut self.mirror {
            Some(mirror) if mirror.screen().size() == screen.size() => mirror,
            stale => {
                frame += "\x1b[m\x1b[H\x1b[J";
                stale.insert(Parser::new(rows, columns, 0))
            }
        };
        // Each row is put at the top and scrolled out, which gives it to the viewer's own scrollback.
        let Requests { scrolled, scrolled_in_all, .. } = parser.callbacks();
        for row in scrolled.iter().skip(scrolled.len().saturating_sub(scrolled_in_all - self.scrolled)) {
            frame += &format!("\x1b[m\x1b[H\x1b[2K{row}\x1b[m\x1b[{rows};1H\n");
        }
        self.scrolled = *scrolled_in_all;
        mirror.process(frame.as_bytes());
        let difference = screen.state_diff(mirror.screen());
        mirror.process(difference.as_bytes());
        frame + &difference
    }
}
