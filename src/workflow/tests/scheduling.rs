//! Which of a plan's changes goes next.

use super::story::{Story, globs};
use crate::Problem;
use crate::model::*;
use crate::workflow::{Move, next_move};

/// From `NAME STATE [after NAME] [owns]`. `on=COMMIT` is stacked there, as a commit with its own name.
fn member(words: &str) -> Change {
    let words: Vec<_> = words.split(' ').collect();
    let mut story = Story::new();
    story.change.spec.kind = ChangeKind::Member;
    story.change.spec.name = ChangeName::new(words[0]);
    story.change.spec.after = words.windows(2).filter(|it| it[0] == "after").map(|it| ChangeName::new(it[1])).collect();
    if words.contains(&"owns") {
        story.change.spec.owns = globs(words[0]);
    }
    let problem = Problem::new("", "");
    story.record(match words[1] {
        "working" => Event::Resumed,
        "queued" => Event::Enqueued { onto: CommitId::new("tip") },
        "pending" => Event::Halted(Halt::Pending),
        "ready" => Event::Halted(Halt::Ready),
        "waiting" => Event::Halted(Halt::Waiting(problem)),
        "failed" => Event::Halted(Halt::Failed(problem)),
        "broken" => Event::Halted(Halt::Broken(problem)),
        "interrupted" => Event::Halted(Halt::Interrupted),
        stacked => Event::Stacked(Stacked {
            onto: CommitId::new(stacked.strip_prefix("on=").unwrap()),
            commit: CommitId::new(words[0]),
            digest: story.digest(),
        }),
    });
    story.change
}

#[test]
fn changes_start_when_they_may_and_join_the_queue_when_they_are_ready() {
    for (members, expected) in [
        ("a pending, b pending", "start a on tip"),
        ("a working, b pending", "start b on tip"),
        ("a working, b working, c pending", "wait"),
        ("a working, b pending after a", "wait"),
        ("a on=tip, b pending after a owns", "start b on a"),
        ("a on=tip, b pending", "start b on a"),
        ("a on=tip, b pending owns", "start b on tip"),
        ("a pending, b ready", "enqueue b"),
        ("a queued, b ready", "enqueue b"),
        ("a queued, b queued, c ready", "wait"),
        ("a queued, b ready after a, c pending", "start c on tip"),
        ("a on=tip, b ready after a", "enqueue b"),
        ("a on=tip, b on=a", "complete"),
        // The target has moved, and those that were stacked go first.
        ("a ready, b on=old, c on=b", "enqueue b"),
        ("a failed, b pending", "start b on tip"),
        ("a failed, b pending after a", "failed"),
        ("a on=tip, b pending after gone", "failed"),
        ("a failed, b broken", "broken"),
        ("a broken, b waiting", "waiting"),
        ("a waiting, b interrupted", "interrupted"),
    ] {
        let changes: Vec<_> = members.split(", ").map(member).collect();
        let is_busy = |name: &ChangeName| changes.iter().any(|it| it.name() == name && it.phase == Phase::Working);
        let run = Story::new().run;
        let found =
            match next_move(&StreamId::new("r1"), &run, &Vec::from_iter(&changes), &CommitId::new("tip"), is_busy) {
                Move::Start { change, base } => format!("start {change} on {base}"),
                Move::Enqueue { change } => format!("enqueue {change}"),
                Move::Wait => "wait".to_owned(),
                Move::Complete => "complete".to_owned(),
                Move::Halt(halt) => serde_json::json!(halt)["halt"].as_str().unwrap().to_owned(),
            };
        assert_eq!(found, expected, "{members}");
    }
}

#[test]
fn a_change_that_has_just_become_ready_is_not_overtaken() {
    let changes = ["a ready", "b pending"].map(member);
    let run = Run { jobs: 1, ..Story::new().run };
    let is_busy = |name: &ChangeName| name.as_str() == "a";
    let next = next_move(&StreamId::new("r1"), &run, &Vec::from_iter(&changes), &CommitId::new("tip"), is_busy);
    assert_eq!(next, Move::Wait);
}
