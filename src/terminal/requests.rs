//! Answering a program's questions to its terminal, and keeping the scrollback.

use std::collections::VecDeque;

use vt100::Screen;

const SCROLLBACK: usize = 1000;

/// What the emulator leaves to us.
#[derive(Default)]
pub(super) struct Requests {
    pub replies: Vec<u8>,
    /// The latest of the rows that have left the top of the screen, and how many have in all.
    pub scrolled: VecDeque<String>,
    pub scrolled_in_all: usize,
}

impl vt100::Callbacks for Requests {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, [[6]], 'n') => self.replies.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, _, 'c') => self.replies.extend(b"\x1b[?1;2c"),
            _ => {}
        }
    }

    fn on_scroll(&mut self, row: vt100::capture::RowContents<'_>, is_alternate_screen: bool) {
        if !is_alternate_screen {
            let mut text = String::new();
            let _ = row.write_formatted_basic(&mut text, &mut Default::default());
            self.scrolled.drain(..(self.scrolled.len() + 1).saturating_sub(SCROLLBACK));
            self.scrolled.push_back(text.trim_end_matches('\n').to_owned());
            self.scrolled_in_all += 1;
        }
    }
}
