//! What comes back from a pull request, as findings, and our answers to it.

use std::collections::HashSet;

use crate::config::UserFiles;
use crate::engine::claimed::ClaimedChange;
use crate::forge::{Comment, CommentKind, Forge, ForgeResult, Job};
use crate::model::*;
use crate::project::{Project, account};
use crate::text::markdown::quotation;
use crate::{Result, secrets, text};

/// Ends each of our replies, which are posted in the user's name.
const MARK: &str = "<!-- supervisor: reply ";

const LONGEST_COMMENT: usize = 16 << 10;
const ROOM_FOR_LOG: usize = 8 << 10;
const LONGEST_SUMMARY: usize = 200;
/// Of what strangers write, so that they cannot fill the journal.
const LONGEST_WITHHELD: usize = 1000;
const MOST_WITHHELD: usize = 200;

/// Feedback, and what a builder is to be asked about it.
pub struct Arrival {
    pub feedback: Feedback,
    pub objection: Option<Objection>,
}

pub fn known(stream: &Stream) -> impl Iterator<Item = &Feedback> {
    stream.changes.iter().flat_map(|change| &change.publishing.feedback).map(|(feedback, _)| feedback)
}

/// The `comments` and failed `jobs` that `stream` does not have yet.
pub fn arrivals(
    forge: &dyn Forge,
    stream: &Stream,
    bots: &[String],
    comments: &[Comment],
    jobs: &[Job],
) -> ForgeResult<Vec<Arrival>> {
    let seen: HashSet<_> = known(stream).map(|feedback| feedback.id.as_str()).collect();
    let mut withheld = known(stream).filter(|feedback| feedback.source == FeedbackSource::Stranger).count();
    let mut arrivals = Vec::new();
    for comment in comments.iter().filter(|comment| asks_something(comment) && !seen.contains(comment.id.as_str())) {
        let source = match forge.is_trusted(&comment.author)? {
            true if bots.iter().any(|bot| bot.eq_ignore_ascii_case(&comment.author)) => FeedbackSource::Bot,
            true => FeedbackSource::Writer,
            false if withheld >= MOST_WITHHELD => continue,
            false => FeedbackSource::Stranger,
        };
        withheld += usize::from(source == FeedbackSource::Stranger);
        arrivals.push(from_comment(comment, source));
    }
    for job in jobs.iter().filter(|job| job.state == CiState::Failed && !seen.contains(id_of(job).as_str())) {
        arrivals.push(from_job(job, forge.log(job)?));
    }
    Ok(arrivals)
}

pub fn named_bots(project: &Project) -> Result<Vec<String>> {
    Ok(UserFiles::read(&project.env.config_dir())?.forges()?.into_values().flat_map(|forge| forge.bots).collect())
}

fn asks_something(comment: &Comment) -> bool {
    let is_settled = matches!(
        comment.kind,
        CommentKind::Review(ReviewState::Approved) | CommentKind::Line { is_resolved: true, .. }
    );
    let is_ours = comment.body.trim_end().lines().last().is_some_and(|line| line.starts_with(MARK));
    !is_settled && !is_ours && !text::as_rendered(&comment.body).is_empty()
}

fn from_comment(Comment { id, kind, author, body, url }: &Comment, source: FeedbackSource) -> Arrival {
    let is_withheld = source == FeedbackSource::Stranger;
    let mut words = text::as_rendered(body);
    words.truncate(words.floor_char_boundary(if is_withheld { LONGEST_WITHHELD } else { LONGEST_COMMENT }));
    let author = text::headline(author, 100);
    let (path, line) = match kind {
        CommentKind::Line { path, line, .. } => (Some(text::inline(path)), *line),
        CommentKind::Conversation | CommentKind::Review(_) => (None, None),
    };
    let summary = format!("{author} commented: {}", text::headline(&text::inline(&words), LONGEST_SUMMARY));
    Arrival {
        objection: (!is_withheld).then_some(Objection { severity: Severity::Blocking, summary, path, line }),
        feedback: Feedback { id: id.clone(), source, author, url: Some(url.clone()), text: words, finding: None },
    }
}

fn id_of(job: &Job) -> String {
    format!("job {}", job.id)
}

fn from_job(job: &Job, log: Option<String>) -> Arrival {
    let name = text::headline(&job.name, 100);
    let said = text::printed(log.as_ref().unwrap_or(&job.summary).as_bytes());
    let said = if said.trim().is_empty() { "The forge has no log of it.".to_owned() } else { said };
    let summary = format!("the CI job `{name}` failed");
    Arrival {
        objection: Some(Objection { severity: Severity::Blocking, summary, path: None, line: None }),
        feedback: Feedback {
            id: id_of(job),
            source: FeedbackSource::Ci,
            author: name,
            url: job.url.clone(),
            text: text::excerpt(&said, ROOM_FOR_LOG),
            finding: None,
        },
    }
}

/// Answers each comment that became a finding of `claimed`, now that the gate has accepted `commit`.
pub fn answer(claimed: &ClaimedChange, forge: &dyn Forge, pull_request: &PullRequest, commit: &CommitId) -> Result<()> {
    let change = claimed.change()?;
    let Publishing { feedback, answered, .. } = &change.publishing;
    let Some(digest) = change.publishing.publication.as_ref().map(|publication| &publication.digest) else {
        return Ok(());
    };
    let is_open = |finding: &Finding| change.open_findings(digest).any(|open| open.id == finding.id);
    let is_due = |feedback: &Feedback| {
        let is_closed = feedback.finding.as_ref().is_some_and(|finding| !is_open(finding));
        is_closed && feedback.source != FeedbackSource::Ci && !answered.contains(&feedback.id)
    };
    let due: Vec<_> = feedback.iter().filter(|(feedback, _)| is_due(feedback)).collect();
    if due.is_empty() {
        return Ok(());
    }
    let comments = forge.comments(pull_request.number)?;
    for (Feedback { id, finding, .. }, sessions_before) in due {
        // By this a reply is found that arrived though we never heard so. Nobody can know it beforehand.
        let mark = format!("{MARK}{:.16} -->", Hash::of(format!("{} {} {id}", claimed.project.id(), change.opened_at)));
        let mut later = change.sessions.iter().skip(*sessions_before);
        let has_had_a_turn = later.any(|it| it.start.role_kind == RoleKind::Writer && it.ended(How::Finished));
        let words = account(&change, &claimed.project.blobs()).filter(|_| has_had_a_turn);
        let is_dismissed = finding.as_ref().is_some_and(|finding| change.evidence.dismissed.contains(&finding.id));
        let opening = if is_dismissed {
            "Nothing was changed for this.".to_owned()
        } else {
            format!("Addressed in {commit:.12}.")
        };
        let words = words.map(|words| format!(" The agent says:\n\n{}", quotation(&words)));
        let comment = comments.iter().find(|comment| comment.id == *id).filter(|_| !is_dismissed || words.is_some());
        if comment.is_some() && !comments.iter().any(|comment| comment.body.contains(&mark)) {
            let body = format!("{opening}{}\n\n{mark}", words.unwrap_or_default());
            forge.reply(pull_request.number, comment, &secrets::redact(&body))?;
        }
        claimed.record(Event::FeedbackAnswered { id: id.clone() })?;
    }
    Ok(())
}
