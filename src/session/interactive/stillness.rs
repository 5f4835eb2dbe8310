//! Noticing an interface that waits at a question. No hook tells of one, but both programs animate while they work.

use std::time::{Duration, Instant};

use super::terminal::{Pause, Terminal};

const LONGEST: Duration = Duration::from_secs(20);
/// They blink beside a tool call, even while a question holds it up.
const BULLETS: [char; 4] = ['⏺', '●', '•', '◦'];

pub struct Stillness {
    limit: Duration,
    screen: String,
    since: Instant,
    is_still: bool,
}

impl Stillness {
    pub fn new(silence: Duration) -> Self {
        Self { limit: silence.min(LONGEST), screen: String::new(), since: Instant::now(), is_still: false }
    }

    pub fn look_at(&mut self, terminal: &Terminal) {
        let mut screen = terminal.console.screen_text();
        screen.retain(|c| !c.is_whitespace() && !BULLETS.contains(&c));
        if screen != self.screen {
            self.screen = screen;
            self.since = Instant::now();
        }
        let is_still = self.since.elapsed() >= self.limit;
        if std::mem::replace(&mut self.is_still, is_still) != is_still {
            terminal.update(|turn| {
                if turn.pause != Some(Pause::Interrupted) {
                    turn.pause = is_still.then_some(Pause::Still);
                }
            });
        }
    }
}
