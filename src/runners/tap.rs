//! The Test Anything Protocol, with Node's subtests and tape's headings.

use super::lines::Reading;
use super::list::{Draft, Status, TestId};

/// In columns. What lies deeper is read as if it were here.
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct TapReader {
    draft: Draft,
    is_tap: bool,
    /// For each result that no parent has claimed: its indentation, and where it starts in the draft with its subtests.
    unclaimed: Vec<(usize, usize)>,
    /// The comments at the margin, each with how many tests came before it.
    headings: Vec<(usize, String)>,
    /// The indentation of the YAML block that is being read.
    block: Option<usize>,
    follows_a_result: bool,
}

impl TapReader {
    pub fn read(&mut self, line: &str) {
        let text = line.trim_start();
        let depth = (line.len() - text.len()).min(DEEPEST);
        let follows_a_result = std::mem::take(&mut self.follows_a_result);
        match self.block {
            Some(start) if depth == start && text == "..." => return self.block = None,
            Some(start) if depth >= start || text.is_empty() => return self.read_detail(line, depth == start),
            _ => self.block = None,
        }
        if follows_a_result && text == "---" {
            self.block = Some(depth);
        } else if line.starts_with("TAP version ") || is_plan(line) {
            self.is_tap = true;
        } else if let Some((status, name)) = result(text) {
            self.add(depth, status, name);
            self.follows_a_result = true;
        } else if line.starts_with("# pass  ") {
            self.group_as_tape_does();
        } else if let Some(heading) = line.strip_prefix("# ") {
            let before = self.draft.tests.len();
            self.headings.pop_if(|(position, _)| *position == before);
            self.headings.push((before, crate::text::headline(heading, 300)));
        }
    }

    fn add(&mut self, depth: usize, status: Status, name: &str) {
        // Subtests come before their parent, and deeper.
        let mut start = self.draft.tests.len();
        while let Some((_, first)) = self.unclaimed.pop_if(|(deeper, _)| *deeper > depth) {
            start = first.min(start);
        }
        for test in &mut self.draft.tests[start..] {
            test.id.nest_in(name);
        }
        if self.unclaimed.last().is_none_or(|(sibling, _)| *sibling < depth) {
            self.unclaimed.push((depth, start));
        }
        self.draft.add(TestId::new("", name, ""), status, "");
    }

    fn read_detail(&mut self, line: &str, is_key: bool) {
        let Some(last) = self.draft.tests.len().checked_sub(1) else { return };
        // A group is no test. One that failed stays, since its hook may be all that did.
        if is_key && line.trim() == "type: 'suite'" && self.draft.tests[last].status != Status::Failed {
            self.draft.tests.pop();
            self.block = None;
        } else {
            self.draft.add_output(last, &format!("{line}\n"));
        }
    }

    /// Its results are assertions, and the test is the heading above them. Only its totals show that it is tape.
    fn group_as_tape_does(&mut self) {
        let mut end = self.draft.tests.len();
        for (start, heading) in self.headings.drain(..).rev() {
            for test in self.draft.tests.get_mut(start..end).unwrap_or_default() {
                test.id.case = std::mem::replace(&mut test.id.name, heading.clone());
            }
            end = start;
        }
    }

    pub fn finish(self) -> Reading {
        if self.is_tap { Reading::Tests(self.draft) } else { Reading::Nothing }
    }
}

fn is_plan(line: &str) -> bool {
    let count = line.strip_prefix("1..").and_then(|rest| rest.split(" #").next());
    count.is_some_and(|count| count.parse::<u64>().is_ok())
}

fn result(text: &str) -> Option<(Status, &str)> {
    let (status, rest) = match text.strip_prefix("not ok ") {
        Some(rest) => (Status::Failed, rest),
        None => (Status::Passed, text.strip_prefix("ok ")?),
    };
    let unnumbered = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    // Go's `ok` for a package is no result.
    if unnumbered.len() == rest.len() && !rest.starts_with("- ") {
        return None;
    }
    let (description, directive) = unnumbered.split_once(" # ").unwrap_or((unnumbered, ""));
    let is_skipped = directive.get(..4).is_some_and(|it| ["skip", "todo"].contains(&it.to_lowercase().as_str()));
    let name = description.trim().trim_start_matches("- ");
    Some((if is_skipped { Status::Skipped } else { status }, name))
}
