//! What is done about an open pull request.

use super::story::{Act, Story};
use crate::Problem;
use crate::model::*;
use crate::workflow::following::{Reaction, Sighting, TargetState, react};

fn published(merges: bool) -> Story {
    let mut story = Story::new();
    story.play(&[]);
    let branch = |branch: &str| RemoteBranch { remote: "origin".to_owned(), branch: branch.to_owned() };
    let local_target = "main".to_owned();
    let destination = Destination { target: branch("main"), local_target, head: branch("fix"), is_draft: false };
    let commit = CommitId::new("head");
    let publication = Publication { onto: commit.clone(), proof: commit.clone(), commit, digest: story.digest() };
    for event in [Event::DestinationChosen(destination), Event::Pushed(publication), Event::PublicationEnded] {
        story.record(event);
    }
    story.record(Event::MergeAsked { is_wanted: merges });
    story
}

fn feedback(story: &Story, source: FeedbackSource) -> Event {
    let (id, author, text) = Default::default();
    Event::FeedbackReceived(Feedback { id, source, author, url: None, text, finding: Some(story.finding(None)) })
}

#[test]
fn only_a_green_head_on_the_judged_tip_is_merged_and_only_the_published_is_repaired() {
    use Reaction::*;
    for (words, expected) in [
        ("passed", Wait),
        ("merges passed", Merge),
        ("merges pending", Wait),
        ("merges failed", Wait),
        ("merges", Wait),
        ("merges settled", Merge),
        ("merges passed draft", Wait),
        ("merges passed retargeted", Wait),
        ("feedback retargeted", Wait),
        ("merges passed changes", Wait),
        ("merges passed finding", Wait),
        ("merges passed moved", Republish),
        ("merges passed foreign", Republish),
        ("merges passed foreign hand", Wait),
        ("merges passed edited", Wait),
        ("passed moved", Wait),
        ("conflicts", Republish),
        ("conflicts hand", Wait),
        ("conflicts edited", Wait),
        ("feedback", Raise),
        ("feedback edited", Wait),
        ("feedback edited hand", Raise),
        ("unannounced", Republish),
    ] {
        let has = |word| words.split(' ').any(|it| it == word);
        let mut story = published(has("merges"));
        if has("hand") {
            story.change.spec.kind = ChangeKind::Hand;
        }
        if has("edited") {
            story.record(Event::Halted(Halt::Accepted { digest: Digest::new("other") }));
        }
        if has("finding") {
            story.record(Event::Commented(story.finding(None)));
        }
        if has("unannounced") {
            story.record(Event::PublicationWanted);
            story.record(Event::Halted(Halt::Unlanded(Problem::new("", ""))));
        }
        let states = [("passed", CiState::Passed), ("pending", CiState::Pending), ("failed", CiState::Failed)];
        let head = CommitId::new("head");
        let status = PullRequestStatus {
            pull_request: PullRequest {
                number: 1,
                url: String::new(),
                state: PullRequestState::Open,
                head,
                base: if has("retargeted") { "release" } else { "main" }.to_owned(),
                is_draft: has("draft"),
            },
            ci: states.into_iter().find(|(word, _)| has(word)).map(|(_, state)| state),
            review: if has("changes") { ReviewState::ChangesRequested } else { ReviewState::Unreviewed },
        };
        let targets = [("moved", TargetState::Moved), ("conflicts", TargetState::Conflicts)];
        let seen = Sighting {
            status: &status,
            has_feedback: has("feedback"),
            has_foreign_commits: has("foreign"),
            target: targets.into_iter().find(|(word, _)| has(word)).map_or(TargetState::AsJudged, |(_, state)| state),
            is_settled: has("settled"),
        };
        let stream = Stream { changes: vec![story.change.clone()], ..Stream::new(StreamId::new("r1")) };
        assert_eq!(react(&stream, &story.change, &seen), expected, "{words}");
    }
}

#[test]
fn only_a_persons_comment_renews_the_attempts() {
    for (source, repairs) in [(FeedbackSource::Ci, 3), (FeedbackSource::Bot, 3), (FeedbackSource::Writer, 5)] {
        let mut story = published(false);
        let mut repair = |_: &usize| {
            story.record(feedback(&story, source));
            story.record(Event::PublicationWanted);
            story.play(&[Act::Well]).ends_with("Publish")
        };
        assert_eq!((0..5).take_while(&mut repair).count(), repairs, "{source:?}");
    }
}
