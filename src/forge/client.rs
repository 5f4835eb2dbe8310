//! The seam, carried out over REST. A [`Dialect`] has what differs between forges.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use ureq::http::Method;

use super::remote::is_segment;
use super::repository::{Identity, Post, Pull, Repository, Review};
use super::{Comment, CommentKind, Forge, ForgeError, ForgeResult, Head, Issue, Job, NewPullRequest, STATUS_NAME};
use crate::model::{CommitId, PullRequest, ReviewState};
use crate::text;

const PERMISSION_IS_KEPT_FOR: Duration = Duration::from_mins(1);

/// GitHub takes no more.
const LONGEST_STATUS: usize = 140;

pub trait Dialect: Send {
    /// What narrows a query for pull requests towards those of one branch, if anything does.
    fn head_filter(&self, holder: &Identity, branch: &str) -> String;

    /// Turns the fields that all forges have into this one's request for a new pull request.
    fn complete_proposal(&self, fields: &mut Value, new: &NewPullRequest, holder: &Identity, base: &Identity);

    fn jobs(&self, repo: &Repository, commit: &CommitId) -> ForgeResult<Vec<Job>>;

    fn log(&self, repo: &Repository, job: &Job) -> ForgeResult<Option<String>>;

    /// Those of `reviews`, which have been submitted.
    fn line_comments(&self, repo: &Repository, number: u64, reviews: &[Review]) -> ForgeResult<Vec<LineComment>>;

    fn may_write(&self, repo: &Repository, account: &str) -> ForgeResult<bool>;

    /// The request that adds `body` to a thread: a path below the repository, and its JSON. Nothing if there is none.
    fn thread_reply(&self, repo: &Repository, to: &Thread, body: &str) -> ForgeResult<Option<(String, Value)>>;

    fn merge(&self, repo: &Repository, number: u64, head: &CommitId) -> ForgeResult<()>;
}

pub struct LineComment {
    pub post: Post,
    pub review: u64,
    pub kind: CommentKind,
}

/// Where a [`LineComment`] is.
pub struct Thread {
    pub number: u64,
    pub review: u64,
    pub comment: u64,
}

impl Thread {
    fn of(number: u64, comment: &Comment) -> Option<Self> {
        let (review, comment) = comment.id.strip_prefix("line-")?.split_once('-')?;
        Some(Self { number, review: review.parse().ok()?, comment: comment.parse().ok()? })
    }
}

pub struct Client<D> {
    repo: Repository,
    dialect: D,
    writers: RefCell<BTreeMap<String, (Instant, bool)>>,
}

impl<D: Dialect> Client<D> {
    pub fn new(repo: Repository, dialect: D) -> Self {
        Self { repo, dialect, writers: RefCell::default() }
    }

    fn may_write(&self, account: &str) -> ForgeResult<bool> {
        if !is_segment(account) || account.contains([' ', '/']) {
            return Ok(false);
        }
        let mut writers = self.writers.borrow_mut();
        writers.retain(|_, (asked, _)| asked.elapsed() < PERMISSION_IS_KEPT_FOR);
        if let Some((_, answer)) = writers.get(account) {
            return Ok(*answer);
        }
        let answer = self.dialect.may_write(&self.repo, account)?;
        writers.insert(account.to_owned(), (Instant::now(), answer));
        Ok(answer)
    }

    /// Oldest first.
    fn submitted_reviews(&self, number: u64) -> ForgeResult<Vec<Review>> {
        let mut reviews = self.repo.reviews(number)?;
        reviews.retain(Review::is_submitted);
        reviews.sort_by_key(|review| (review.post.created_at, review.post.id));
        Ok(reviews)
    }
}

impl<D: Dialect> Forge for Client<D> {
    fn issue(&self, number: u64) -> ForgeResult<Issue> {
        #[derive(Deserialize)]
        struct Opening {
            #[serde(flatten)]
            post: Post,
            title: String,
            pull_request: Option<IgnoredAny>,
        }
        let opening: Opening = self.repo.api.get(&self.repo.path(format_args!("/issues/{number}")))?;
        if opening.pull_request.is_some() {
            return Err(ForgeError::refused(format!("#{number} is a pull request"), "Give the number of an issue."));
        }
        let description = opening.post.into_comment("issue", CommentKind::Conversation);
        let url = description.url.clone();
        let comments = self.repo.conversation(number)?.into_iter();
        let comments = comments.map(|post| post.into_comment("comment", CommentKind::Conversation));
        Ok(Issue { title: opening.title, url, posts: std::iter::once(description).chain(comments).collect() })
    }

    fn find_pull_request(&self, head: &Head) -> ForgeResult<Option<PullRequest>> {
        let holder = self.repo.holder_of(head)?;
        let filter = self.dialect.head_filter(&holder, &head.branch);
        let pulls: Vec<Pull> = self.repo.api.list(&self.repo.path(format_args!("/pulls?state=open{filter}")))?;
        let is_ours =
            |pull: &Pull| pull.head.name == head.branch && pull.head.repo.as_ref().is_some_and(|it| it.id == holder.id);
        Ok(pulls.into_iter().filter(is_ours).map(PullRequest::from).min_by_key(|pull| pull.number))
    }

    fn open_pull_request(&self, new: &NewPullRequest) -> ForgeResult<PullRequest> {
        let holder = self.repo.holder_of(new.head)?;
        let base = self.repo.identity()?;
        let owner = if holder.id == base.id { String::new() } else { format!("{}:", holder.owner.login) };
        let mut fields =
            json!({"head": owner + &new.head.branch, "base": new.base, "title": new.title, "body": new.body});
        self.dialect.complete_proposal(&mut fields, new, &holder, &base);
        Ok(self.repo.api.parse::<Pull>(&self.repo.post("/pulls", &fields)?)?.into())
    }

    fn pull_request(&self, number: u64) -> ForgeResult<PullRequest> {
        Ok(self.repo.pull(number)?.into())
    }

    fn description(&self, number: u64) -> ForgeResult<String> {
        Ok(self.repo.pull(number)?.body.unwrap_or_default())
    }

    fn set_description(&self, number: u64, body: &str) -> ForgeResult<()> {
        let path = self.repo.path(format_args!("/pulls/{number}"));
        self.repo.api.write(Method::PATCH, &path, &json!({"body": body})).map(drop)
    }

    fn set_status(&self, commit: &CommitId, description: &str) -> ForgeResult<()> {
        let description: String = text::inline(description).chars().take(LONGEST_STATUS).collect();
        let status = json!({"state": "success", "context": STATUS_NAME, "description": description});
        self.repo.post(format_args!("/statuses/{commit}"), &status).map(drop)
    }

    fn jobs(&self, commit: &CommitId) -> ForgeResult<Vec<Job>> {
        let mut jobs = self.dialect.jobs(&self.repo, commit)?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    fn log(&self, job: &Job) -> ForgeResult<Option<String>> {
        Ok(self.dialect.log(&self.repo, job)?.filter(|log| !log.trim().is_empty()))
    }

    fn comments(&self, number: u64) -> ForgeResult<Vec<Comment>> {
        let mut dated = Vec::new();
        for post in self.repo.conversation(number)? {
            dated.push((post.created_at, post.into_comment("comment", CommentKind::Conversation)));
        }
        let reviews = self.submitted_reviews(number)?;
        let mut lines = self.dialect.line_comments(&self.repo, number, &reviews)?;
        // An empty review without a verdict is only the wrapper of comments on lines.
        for review in reviews.into_iter().filter(|review| review.verdict().is_some() || !review.post.is_empty()) {
            let kind = CommentKind::Review(review.verdict().unwrap_or(ReviewState::Unreviewed));
            dated.push((review.post.created_at, review.post.into_comment("review", kind)));
        }
        lines.sort_by_key(|line| line.post.id);
        for LineComment { post, review, kind } in lines {
            dated.push((post.created_at, post.into_comment(&format!("line-{review}"), kind)));
        }
        dated.sort_by_key(|(time, _)| *time);
        Ok(dated.into_iter().map(|(_, comment)| comment).collect())
    }

    fn review_state(&self, number: u64) -> ForgeResult<ReviewState> {
        let reviews = self.submitted_reviews(number)?;
        let latest: BTreeMap<_, _> = reviews.iter().filter_map(|it| Some((it.post.author(), it.verdict()?))).collect();
        for state in [ReviewState::ChangesRequested, ReviewState::Approved] {
            for (author, verdict) in &latest {
                if *verdict == state && self.may_write(author)? {
                    return Ok(state);
                }
            }
        }
        Ok(ReviewState::Unreviewed)
    }

    fn is_trusted(&self, account: &str) -> ForgeResult<bool> {
        Ok(self.repo.site.bots.iter().any(|bot| bot.eq_ignore_ascii_case(account)) || self.may_write(account)?)
    }

    fn reply(&self, number: u64, to: Option<&Comment>, body: &str) -> ForgeResult<()> {
        if let Some(thread) = to.and_then(|comment| Thread::of(number, comment))
            && let Some((path, json)) = self.dialect.thread_reply(&self.repo, &thread, body)?
        {
            return self.repo.post(path, &json).map(drop);
        }
        self.repo.comment(number, body)
    }

    fn merge(&self, number: u64, head: &CommitId) -> ForgeResult<()> {
        self.dialect.merge(&self.repo, number, head)
    }
}

pub fn no_merge_method() -> ForgeError {
    ForgeError::refused(
        "the repository allows no way of merging that can be asked for",
        "Merge it on the forge's page.",
    )
}
