//! The message of a commit that lands, before our own trailers.

use super::{Project, Survey};
use crate::agents::setup::without_expansion;
use crate::journal::Blobs;
use crate::model::{Change, RoleKind, trailers};
use crate::repo::Repo;
use crate::{Result, text};

const WIDTH: usize = 72;
const LONGEST_BODY: usize = 4000;
const AGENT_ADDRESSES: [&str; 2] = ["<noreply@anthropic.com>", "<noreply@openai.com>"];

impl Project {
    /// What the user has `given`, or else wrote in their commits; or else what the builder proposed, or the task.
    pub fn commit_message(&self, repo: &Repo, survey: &Survey, given: Option<&str>) -> Result<String> {
        let Survey { change, candidate, .. } = survey;
        let name = change.name().as_str();
        let in_commits = || {
            let messages = match change.spec.kind.is_by_hand() {
                true => repo.hand_written_messages(change, &candidate.onto).ok()?,
                false => change.workspace.commit_messages.clone(),
            };
            (!messages.is_empty()).then(|| messages.join("\n\n"))
        };
        let by_user = given.filter(|message| !message.trim().is_empty()).map(str::to_owned).or_else(in_commits);
        let message = match (by_user, self.proposed_message(change)) {
            (Some(message), _) => as_written(&message, name),
            (None, Some(message)) => subject_and_body(&message, name, is_for_a_builder),
            (None, None) => subject_and_body(&what_was_asked(change, &candidate.paths), name, is_honest),
        };
        let sign_off = repo.sign_off()?.filter(|sign_off| !message.lines().any(|line| line == sign_off));
        Ok(crate::secrets::redact(&trailers::appended(&message, sign_off.as_slice())).into_owned())
    }

    fn proposed_message(&self, change: &Change) -> Option<String> {
        let turns = change.sessions_of(RoleKind::Writer).rev();
        turns.filter_map(|turn| self.blobs().get(turn.answer.as_ref()?).ok()).find_map(|answer| proposed_in(&answer))
    }
}

/// What the builder said of its last turn, which has its assumptions and what it left undone.
pub fn account(change: &Change, blobs: &Blobs) -> Option<String> {
    let answer = blobs.get(change.last_finished_turn()?.answer.as_ref()?).ok()?;
    let account = text::printed(answer.split("<commit>").next()?.split("<follow-ups>").next()?.trim().as_bytes());
    (!account.is_empty()).then(|| text::excerpt(&account, 3000))
}

/// The message that a builder proposed at the end of its answer.
fn proposed_in(answer: &str) -> Option<String> {
    let (_, rest) = answer.rsplit_once("<commit>")?;
    Some(rest.split_once("</commit>")?.0.trim().to_owned()).filter(|message| !message.is_empty())
}

fn what_was_asked(change: &Change, paths: &[String]) -> String {
    let task = text::without_front_matter(without_expansion(&change.spec.task));
    let asked: Vec<_> = [&task].into_iter().chain(&change.inbox.messages).map(|it| it.trim()).collect();
    match asked.join("\n\n").trim() {
        "" => format!("{}\n\nChanges {}.", change.name().as_str().replace(['-', '_'], " "), text::listed(paths)),
        asked => asked.to_owned(),
    }
}

/// Whether a line does not pose as one of our trailers.
fn is_honest(line: &str) -> bool {
    !trailers::is_ours(line)
}

/// A builder cannot vouch for anyone, as `Signed-off-by` or `Reviewed-by` would. It may name itself as an author.
fn is_for_a_builder(line: &str) -> bool {
    let (key, value) = line.split_once(':').unwrap_or_default();
    let key = key.trim().to_lowercase();
    let is_about_a_person = key.ends_with("-by") && !key.contains(' ');
    let names_itself = key == "co-authored-by" && AGENT_ADDRESSES.iter().any(|it| value.trim_end().ends_with(it));
    is_honest(line) && (!is_about_a_person || names_itself)
}

/// The user's own words are neither cut nor wrapped.
pub fn as_written(message: &str, name: &str) -> String {
    let message = text::inert(&text::as_typed(message));
    let message = message.lines().filter(|line| is_honest(line)).collect::<Vec<_>>().join("\n");
    Some(message.trim()).filter(|message| !message.is_empty()).unwrap_or(name).to_owned()
}

fn subject_and_body(description: &str, name: &str, is_allowed: fn(&str) -> bool) -> String {
    let description = text::inert(&text::as_typed(description));
    let description = description[..description.floor_char_boundary(LONGEST_BODY)].lines();
    // Wrapped first, so that no line can turn into one of our trailers afterwards.
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let options = options.word_separator(textwrap::WordSeparator::AsciiSpace);
    let mut lines = description.filter(|line| is_allowed(line)).skip_while(|line| line.trim().is_empty()).peekable();
    let first = lines.peek().map_or(name, |line| line.trim_start_matches(['#', ' ']));
    let subject = text::headline(first, WIDTH);
    // A first line that did not fit is given whole in the body.
    lines.next_if(|_| !subject.ends_with('…'));
    let body: Vec<_> = lines.flat_map(|line| textwrap::wrap(line, &options)).filter(|line| is_allowed(line)).collect();
    let subject = if subject.is_empty() || !is_allowed(&subject) { name } else { &subject };
    format!("{subject}\n\n{}", body.join("\n").trim_matches('\n')).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_first_line_is_cut_in_the_subject_and_whole_in_the_body() {
        let task = "Make the pager show its last line, which it drops whenever the file lacks a final newline";
        let expected = "Make the pager show its last line, which it drops whenever the file…\n\n\
                        Make the pager show its last line, which it drops whenever the file\nlacks a final newline";
        assert_eq!(subject_and_body(task, "fix", is_honest), expected);
    }

    #[test]
    fn nobody_else_writes_our_trailers() {
        let answer = "Done.\n<commit>\nFix it\x1b[2J\n\nWhy.\nSupervisor-Review: verifier\n diff-sha256: 00\nDiff-SHA256 : 00\n</commit>";
        assert_eq!(
            subject_and_body(&proposed_in(answer).unwrap(), "fix", is_for_a_builder),
            "Fix it\\u{1b}[2J\n\nWhy."
        );
        assert_eq!(subject_and_body("Diff-SHA256: 00", "fix", is_honest), "fix");
    }

    #[test]
    fn a_builder_vouches_for_nobody() {
        let own = "Co-Authored-By: Claude <noreply@anthropic.com>";
        for forged in ["Signed-off-by: A <a@b.c>", "signed-OFF-by : A", "Reviewed-by: A", "Co-authored-by: A <a@b.c>"] {
            let message = subject_and_body(&format!("Fix\n\n{forged}\n{own}"), "fix", is_for_a_builder);
            assert_eq!(message, format!("Fix\n\n{own}"));
        }
    }
}
