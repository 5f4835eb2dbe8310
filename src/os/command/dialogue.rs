//! A running command that answers each line of its input with a line.

use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

use super::running::Running;
use crate::{Problem, Result};

pub struct Dialogue {
    running: Running,
    answers: BufReader<ChildStdout>,
}

impl Dialogue {
    pub(super) fn new(mut running: Running) -> Result<Self> {
        let answers = running.child.stdout.take().ok_or_else(|| Problem::unforeseen("the program has no output"))?;
        Ok(Self { running, answers: BufReader::new(answers) })
    }

    /// Sends whole `lines`, and waits for the line `answer`.
    pub fn ask(&mut self, lines: &str, answer: &str) -> Result<()> {
        if let Some(input) = &mut self.running.child.stdin {
            // If it has ended, its own account of why is the better one.
            let _ = input.write_all(lines.as_bytes());
        }
        let mut line = String::new();
        while line.trim_end() != answer {
            if self.answers.buffer().is_empty() {
                self.running.wait_for(self.answers.get_ref())?;
            }
            line.clear();
            if self.answers.read_line(&mut line)? == 0 {
                self.running.finish(&[])?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.running.child.stdin = None;
        self.running.finish(&[0])
    }
}

impl Drop for Dialogue {
    /// A signal could end a wrapper of the program before the program has removed its lock files.
    fn drop(&mut self) {
        self.running.hang_up();
    }
}
