//! Which evidence is made at once, and what is stopped.

use jiff::Timestamp;

use super::story::Act::{self, *};
use super::story::Story;
use super::{assert_plays, comment, plain, say, with_trial};
use crate::model::How::*;
use crate::model::*;
use crate::workflow::budget;

const ADDS: Act = Counted(|_, it| it.new = 1);

fn with_lint() -> Story {
    let mut story = Story::new();
    story.policy.checks.as_mut().unwrap().push(Check::new("lint".to_owned(), "make lint".to_owned()));
    story
}

fn with_two_reviewers() -> Story {
    let mut story = Story::new();
    story.policy.reviewers.push(RoleName::new("second"));
    story
}

fn with_new_tests(story: &mut Story) {
    with_trial(story, Trial::NewTests);
}

fn with_mutants(story: &mut Story) {
    story.candidate.sources = vec!["src/a".to_owned()];
}

#[test]
fn a_failed_check_stops_what_follows_from_tests_and_no_other_check() {
    let all = "Check+Check(lint)+Trial";
    let both = "Check+Check(lint)";
    assert_plays(
        with_lint,
        &[
            (with_new_tests, &[], &format!("Build1 {all} Review accepted")),
            (with_new_tests, &[Well, Badly], &format!("Build1 {all} -Trial Build2 {all} Review accepted")),
            (with_new_tests, &[Well, Well, Badly], &format!("Build1 {all} -Trial Build2 {all} Review accepted")),
            // Both fail, and after a turn with no edit both are tried again.
            (plain, &[Well, Badly, Badly, Idly], &format!("Build1 {both} Build2 {both} Review accepted")),
            (plain, &[Well, Well, Badly, Idly], &format!("Build1 {both} Build2 Check(lint) Review accepted")),
            // They wait for the tests and not for the linter, and the review waits for them.
            (with_mutants, &[Well, ADDS], &format!("Build1 {both} RepeatTests+TryMutants Review accepted")),
            (
                with_mutants,
                &[Well, ADDS, Badly],
                &format!(
                    "Build1 {both} RepeatTests+TryMutants -RepeatTests -TryMutants Build2 {both} TryMutants Review accepted"
                ),
            ),
            (
                with_mutants,
                &[Well, ADDS, Well, Badly],
                &format!("Build1 {both} RepeatTests+TryMutants -TryMutants Build2 {both} TryMutants Review accepted"),
            ),
        ],
    );
}

#[test]
fn each_reviewer_has_its_own_tries_and_is_heard_to_the_end() {
    let both = "Check Review+Review(second)";
    let (bad, busy) = (Ends(Malformed), Ends(Overloaded));
    assert_plays(
        with_two_reviewers,
        &[
            (plain, &[], &format!("Build1 {both} accepted")),
            (plain, &[Well, Badly], &format!("Build1 Check Build2 {both} accepted")),
            (plain, &[Well, Well, Badly], &format!("Build1 {both} Build2 {both} accepted")),
            (plain, &[Well, Well, Ends(NotLoggedIn)], &format!("Build1 {both} broken")),
            (plain, &[Well, Well, bad, Well, bad, bad], &format!("Build1 {both} Review Review failed")),
            (
                plain,
                &[Well, Well, bad, bad, bad, bad, bad, Well],
                &format!("Build1 {both} Review Review(second) Review Review(second) failed"),
            ),
            (
                plain,
                &[Well, Well, busy, busy, busy],
                &format!("Build1 {both} 2s:Review 2s:Review(second) 4s:Review accepted"),
            ),
        ],
    );
    // The verdict that was given while the other reviewer failed still counts.
    let mut story = with_two_reviewers();
    story.play(&[Well, Well, Ends(NotLoggedIn)]);
    assert_eq!(story.play(&[]), "Review accepted");
}

#[test]
fn a_turn_that_is_owed_stops_everything() {
    let both = "Review+Review(second)";
    for word in [say, comment] {
        assert_plays(
            with_two_reviewers,
            &[
                (
                    with_new_tests,
                    &[Well, Meanwhile(word)],
                    &format!("Build1 Check+Trial -Check -Trial Build2 Check+Trial {both} accepted"),
                ),
                (
                    plain,
                    &[Well, Well, Meanwhile(word)],
                    &format!("Build1 Check {both} -Review -Review(second) Build2 Check {both} accepted"),
                ),
            ],
        );
    }
}

#[test]
fn verify_does_the_same_and_can_leave_the_reviews_out() {
    let mut story = with_lint();
    story.policy.reviewers.push(RoleName::new("second"));
    story.edit(&["src/a"]);
    with_new_tests(&mut story);
    for (with_reviews, again, script, expected) in [
        (false, false, &[][..], "Check+Check(lint)+Trial Decide"),
        (true, false, &[], "Review+Review(second) Decide"),
        (true, true, &[Badly], "Check+Check(lint)+Trial -Trial Decide"),
        (true, true, &[], "Check+Check(lint)+Trial Decide"),
    ] {
        story.with_reviews = with_reviews;
        assert_eq!(story.verify(again, script), expected, "{with_reviews} {again} {script:?}");
    }
}

#[test]
fn a_usage_limit_holds_whichever_reviewer_met_it() {
    let mut story = with_two_reviewers();
    for role in ["verifier", "second"] {
        story.start_session(&RoleName::new(role), 1);
    }
    let ending = Ending { resets_at: Some(Timestamp::MAX), ..Ending::new(UsageLimit, "") };
    story.record(Event::SessionEnded { session: SessionId::new("s0"), ending, answer: None });
    assert_eq!(budget::hindrance(&story.change, "claude", Timestamp::UNIX_EPOCH), Some((UsageLimit, Timestamp::MAX)));
}

#[test]
fn each_ending_closes_its_own_check() {
    let mut story = with_lint();
    let started = |name: &str| Event::CheckStarted { name: name.to_owned() };
    let passed = story.result(&story.policy.checks()[0], Well);
    let trial = TrialResult { trial: Trial::NewTests, result: passed.clone(), fails_anyway: false, failing: None };
    for (event, running, checking) in [
        (Event::BaseCheckStarted { name: "tests".to_owned() }, 1, None),
        (Event::Halted(Halt::Interrupted), 0, None),
        (started("tests"), 1, Some("tests")),
        (started("lint"), 2, Some("tests")),
        (started(&Trial::NewTests.name("tests")), 3, Some("tests")),
        (started("types"), 4, Some("tests")),
        (Event::TrialFinished(trial), 3, Some("tests")),
        (Event::CheckFinished(passed), 2, Some("lint")),
        (Event::CheckAbandoned { name: Some("lint".to_owned()) }, 1, Some("types")),
        (Event::CheckAbandoned { name: None }, 0, None),
    ] {
        story.record(event.clone());
        let pending = &story.change.pending;
        assert_eq!((pending.running.len(), pending.checking.as_deref()), (running, checking), "{event:?}");
    }
}
