//! What the user has typed into an agent's interface, worked out from their keys alone.
//!
//! An agent can write to its own hooks, so a prompt that they report is the user's word only if it is also here.

/// Of the lines that were entered and never reported, such as commands and answers to menus.
const LINES_KEPT: usize = 200;

/// Follows the editing keys that both programs share. After any other, the prompt will not match, which is safe.
#[derive(Default)]
pub struct Typing {
    /// The line so far, on each side of the cursor.
    before: String,
    after: String,
    is_pasting: bool,
    entered: Vec<String>,
    /// How often Enter was pressed with no prompt reported for it.
    unanswered: usize,
}

#[derive(Debug, PartialEq)]
pub enum Author {
    User,
    /// The user entered something, but perhaps not these words.
    Unsure,
    Other,
}

impl Typing {
    pub fn press(&mut self, mut keys: &str) {
        while !keys.is_empty() {
            let key;
            (key, keys) = keys.split_at(key_length(keys));
            match key {
                "\x1b[200~" | "\x1b[201~" => self.is_pasting = key == "\x1b[200~",
                _ if self.is_pasting => self.before += key,
                "\r" if self.before.ends_with('\\') => self.before.replace_range(self.before.len() - 1.., "\n"),
                "\r" => {
                    self.unanswered += 1;
                    self.entered.drain(..self.entered.len().saturating_sub(LINES_KEPT));
                    self.entered.push(std::mem::take(&mut self.before) + &std::mem::take(&mut self.after));
                }
                "\n" | "\x1b\r" => self.before.push('\n'),
                "\x7f" | "\x08" => _ = self.before.pop(),
                "\x1b[3~" => self.after = self.after.chars().skip(1).collect(),
                "\x1b[D" | "\x1bOD" | "\x02" => self.after.insert_str(0, &String::from_iter(self.before.pop())),
                "\x1b[C" | "\x1bOC" | "\x06" if !self.after.is_empty() => self.before.push(self.after.remove(0)),
                "\x1b[H" | "\x1bOH" | "\x1b[1~" | "\x01" => {
                    self.after.insert_str(0, &self.before.split_off(self.line_start()))
                }
                "\x1b[F" | "\x1bOF" | "\x1b[4~" | "\x05" => self.before.extend(self.after.drain(..self.line_end())),
                "\x15" => self.before.truncate(self.line_start()),
                "\x0b" => _ = self.after.drain(..self.line_end()),
                "\x17" | "\x1b\x7f" => {
                    self.before.truncate(self.before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len())
                }
                "\x03" => (self.before, self.after) = Default::default(),
                _ if key.starts_with(char::is_control) => {}
                _ => self.before += key,
            }
        }
    }

    fn line_start(&self) -> usize {
        self.before.rfind('\n').map_or(0, |at| at + 1)
    }

    fn line_end(&self) -> usize {
        self.after.find('\n').unwrap_or(self.after.len())
    }

    /// What has been typed and not entered.
    pub fn draft(&self) -> Option<String> {
        Some(format!("{}{}", self.before, self.after)).filter(|draft| !draft.is_empty())
    }

    /// Each Enter vouches for one prompt at most. Lines that were queued during a turn may arrive as one.
    pub fn author_of(&mut self, prompt: &str) -> Author {
        let bare = |text: &str| text.split_whitespace().collect::<String>();
        let prompt = bare(prompt);
        let lines: Vec<_> = self.entered.iter().map(|line| bare(line)).collect();
        for first in 0..lines.len() {
            let mut rest = prompt.as_str();
            for (last, line) in lines.iter().enumerate().skip(first) {
                let Some(less) = rest.strip_prefix(line).filter(|_| !line.is_empty()) else { break };
                rest = less;
                if rest.is_empty() {
                    self.entered.drain(..=last);
                    self.unanswered = self.entered.len();
                    return Author::User;
                }
            }
        }
        // The line stays, in case its true report is yet to come.
        match self.unanswered.checked_sub(1) {
            Some(fewer) => {
                self.unanswered = fewer;
                Author::Unsure
            }
            None => Author::Other,
        }
    }
}

/// In bytes, of the character or escape sequence at the start of `keys`.
fn key_length(keys: &str) -> usize {
    match keys.as_bytes() {
        [0x1b, b'[' | b'O', rest @ ..] => {
            rest.iter().position(|byte| (b'@'..=b'~').contains(byte)).map_or(keys.len(), |at| at + 3)
        }
        [0x1b, b'\r' | 0x7f, ..] => 2,
        _ => keys.ceil_char_boundary(1),
    }
}

#[cfg(test)]
mod tests {
    use super::Author::*;
    use super::*;

    #[test]
    fn only_the_very_words_that_were_entered_are_the_users() {
        for (keys, prompts) in [
            ("keep it", &[("keep it", Other)][..]),
            ("keep it\r", &[("keep it", User), ("keep it", Other)]),
            ("do not skip it\r", &[("do skip it", Unsure), ("skip it", Other), ("do not skip it", User)]),
            ("one\rtwo\r", &[("one", User), ("two", User)]),
            ("/model\r\rone\rtwo\r", &[("one\ntwo", User)]),
            ("\r", &[("", Unsure)]),
            ("\x1b[A\r", &[("recalled", Unsure)]),
            ("no\x03zebrq\x7fa 斑馬 oops\x17\r", &[("zebra 斑馬", User)]),
            ("bd\x1b[Dc\x01a\x05e\x1b[<64;3;4M\r", &[("abcde", User)]),
            ("see \x1b[200~a\r\tb\x1b[201~\\\rc\r", &[("see a\n    b\nc", User)]),
        ] {
            let mut typing = Typing::default();
            typing.press(keys);
            for (prompt, author) in prompts {
                assert_eq!(typing.author_of(prompt), *author, "{keys:?}");
            }
        }
    }
}
