//! The workflow's decisions, as tables.

mod counted;
mod following;
mod queue;
mod scheduling;
mod side_by_side;
mod story;

use How::*;
use story::Act::*;
use story::{Act, Story, globs};

use crate::model::*;

/// What sets a case apart, how its sessions and checks go, and the steps that follow.
type Case<'a> = (fn(&mut Story), &'a [Act], &'a str);

#[track_caller]
fn assert_plays(start: fn() -> Story, cases: &[Case]) {
    for (number, (arrange, script, expected)) in cases.iter().enumerate() {
        let mut story = start();
        arrange(&mut story);
        assert_eq!(story.play(script), *expected, "case {number}: {script:?}");
    }
}

fn plain(_: &mut Story) {}

fn accepted() -> Story {
    let mut story = Story::new();
    story.play(&[]);
    story
}

fn failed() -> Story {
    let mut story = Story::new();
    story.policy.limits.attempts = 1;
    story.play(&[Well, Badly]);
    story
}

fn say(story: &mut Story) {
    story.record(Event::MessageSent { text: "More".to_owned() });
}

fn comment(story: &mut Story) {
    story.record(Event::Commented(story.finding(None)));
}

fn with_trial(story: &mut Story, trial: Trial) {
    story.candidate.trial_trees.push(TrialTree {
        trial,
        tree: TreeId::new("mixed"),
        paths: vec!["tests/a".to_owned()],
    });
}

#[test]
fn what_fails_goes_back_until_the_attempts_are_used_up() {
    assert_plays(
        Story::new,
        &[
            (plain, &[], "Build1 Check Review accepted"),
            (|it| it.run.land = true, &[], "Build1 Check Review Land"),
            (|it| it.policy.reviewers.clear(), &[], "Build1 Check accepted"),
            (|it| it.policy.checks = Some(Vec::new()), &[], "Build1 Review accepted"),
            (|it| it.policy.checks = None, &[], "Preflight broken"),
            (plain, &[Well, Badly], "Build1 Check Build2 Check Review accepted"),
            (plain, &[Well, Well, Badly], "Build1 Check Review Build2 Check Review accepted"),
            (plain, &[Well, Badly, Well, Badly, Well, Badly], "Build1 Check Build2 Check Build3 Check failed"),
            (plain, &[Idly, Idly], "Build1 Build2 failed"),
            // The same diff is not reviewed twice. A check is repeated only if it did not pass.
            (plain, &[Well, Badly, Idly, Badly], "Build1 Check Build2 Check failed"),
            (plain, &[Well, Badly, Idly], "Build1 Check Build2 Check Review accepted"),
            (plain, &[Well, Well, Badly, Idly], "Build1 Check Review Build2 failed"),
            (plain, &[Well, DoesNotStart, Idly], "Build1 Check Build2 Check Review accepted"),
            (|it| it.change.spec.owns = globs("src"), &[Writes("docs/a")], "Build1 Build2 Check Review accepted"),
        ],
    );
}

#[test]
fn only_an_agents_own_fault_costs_an_attempt() {
    let overloads = [Ends(Overloaded); 6];
    assert_plays(
        Story::new,
        &[
            (plain, &[Ends(Crashed), Ends(TimedOut)], "Build1 Build2 Build3 Check Review accepted"),
            (plain, &[Ends(Silent); 3], "Build1 Build2 Build3 failed"),
            (plain, &[Ends(Stopped), Ends(ConversationLost)], "Build1 Build1 Build1 Check Review accepted"),
            (plain, &[Ends(RateLimited), Ends(Overloaded)], "Build1 2s:Build1 4s:Build1 Check Review accepted"),
            (plain, &overloads, "Build1 2s:Build1 4s:Build1 8s:Build1 16s:Build1 32s:Build1 failed"),
            (|it| it.policy.limits.retries = 0, &overloads, "Build1 failed"),
            (plain, &[Ends(Refused), Ends(ConversationRejected)], "Build1 Build1 Build1 Check Review accepted"),
            (plain, &[Ends(Refused); 2], "Build1 Build1 failed"),
            (plain, &[Ends(ConversationRejected); 3], "Build1 Build1 Build1 failed"),
            (plain, &[Ends(UnknownModel)], "Build1 broken"),
            (plain, &[Ends(NotLoggedIn)], "Build1 broken"),
            (plain, &[Ends(UsageLimit)], "Build1 failed"),
            (plain, &[Well, Well, Ends(Overloaded)], "Build1 Check Review 2s:Review accepted"),
            (plain, &[Well, Well, Ends(Malformed), Ends(Crashed)], "Build1 Check Review Review Review accepted"),
            (
                plain,
                &[Well, Well, Ends(Malformed), Ends(Crashed), Ends(Silent)],
                "Build1 Check Review Review Review failed",
            ),
        ],
    );
}

#[test]
fn each_role_of_a_route_has_its_turn() {
    let reads: fn(&mut Story) = |it| it.follow(&["researcher", "builder"]);
    let tests_first: fn(&mut Story) = |it| it.follow(&["test-author", "builder"]);
    assert_plays(
        Story::new,
        &[
            (reads, &[], "Preflight Read MakeWorktree Prepare Build1 Check Review accepted"),
            (reads, &[Ends(Malformed); 2], "Preflight Read Read failed"),
            (tests_first, &[Well, Badly], "Build1 Check FinishStage Build1 Check Review accepted"),
            (
                tests_first,
                &[Well, Well, Well, Badly],
                "Build1 Check Build2 Check FinishStage Build1 Check Review accepted",
            ),
        ],
    );
}

#[test]
fn what_only_the_user_can_allow_waits_before_any_review_is_paid_for() {
    assert_plays(
        Story::new,
        &[
            (plain, &[Writes("ci/run")], "Build1 Check Approval"),
            (plain, &[Writes("ci/run"), Badly], "Build1 Check Build2 Check Review accepted"),
            (|it| it.run.interactive = true, &[Idly], "Build1 NoEdit"),
            (
                |it| it.record(Event::PathsRequested(PathRequest { paths: globs("a"), reason: String::new() })),
                &[],
                "Preflight AskForPaths",
            ),
        ],
    );
    let mut story = Story::new();
    story.play(&[Writes("ci/run")]);
    story.record(Event::Approved(Approval {
        digest: story.digest(),
        covers: vec![(Code::ProtectedPath, "ci/run".to_owned())],
    }));
    assert_eq!(story.play(&[]), "Review accepted");
}

#[test]
fn trials_run_with_the_checks_and_before_the_review() {
    let requires: fn(&mut Story) = |it| {
        with_trial(it, Trial::NewTests);
        it.policy.fail_before = Requirement::Require;
        it.policy.limits.attempts = 1;
    };
    assert_plays(
        Story::new,
        &[
            (|it| with_trial(it, Trial::TargetsTests), &[], "Build1 Check+Trial Review accepted"),
            (|it| with_trial(it, Trial::NewTests), &[], "Build1 Check+Trial Review accepted"),
            (requires, &[Well, Well, Badly], "Build1 Check+Trial Review accepted"),
            (requires, &[], "Build1 Check+Trial failed"),
            (requires, &[Well, Well, DoesNotStart], "Build1 Check+Trial failed"),
        ],
    );
}

#[test]
fn the_users_word_reopens_a_change_and_renews_its_attempts() {
    assert_plays(
        accepted,
        &[
            (plain, &[], "accepted"),
            (|it| it.edit(&["src/b"]), &[], "Check Review accepted"),
            (say, &[], "Build2 Check Review accepted"),
            // The task has grown, so the old review is of another.
            (say, &[Idly], "Build2 Review accepted"),
            (comment, &[], "Build2 Check Review accepted"),
            (comment, &[Idly], "Build2 failed"),
            (Story::conflict_with_a_new_tip, &[], "Sync Build2 Check Review accepted"),
        ],
    );
    assert_plays(
        failed,
        &[
            (plain, &[], "failed"),
            (say, &[], "Build2 Check Review accepted"),
            (say, &[Well, Badly], "Build2 Check failed"),
            (Story::conflict_with_a_new_tip, &[], "failed"),
        ],
    );
    let mut story = accepted();
    story.policy.reviewers.clear();
    comment(&mut story);
    assert_eq!(story.play(&[]), "Build2 Check UnjudgedComments");
}

#[test]
fn a_plans_change_proves_itself_again_on_the_stack_and_leaves_the_queue_to_be_mended() {
    let queued = || {
        let mut story = Story::new();
        story.change.spec.kind = ChangeKind::Member;
        assert_eq!(story.play(&[]), "MakeWorktree Prepare Build1 Check Review ready");
        story.record(Event::Enqueued { onto: CommitId::new("top") });
        story
    };
    assert_plays(
        queued,
        &[
            (plain, &[], "Stack"),
            (|it| it.edit(&["src/a"]), &[], "Check Review Stack"),
            (|it| it.edit(&["src/a"]), &[Badly], "Check Dequeue"),
            (Story::conflict_with_a_new_tip, &[], "Dequeue"),
        ],
    );
}

#[test]
fn verify_makes_what_is_missing_and_repeats_checks_only_on_request() {
    let mut story = Story::new();
    assert_eq!(story.verify(false, &[]), "Decide");
    story.edit(&["src/a"]);
    with_trial(&mut story, Trial::NewTests);
    for (again, script, expected) in [
        (true, &[DoesNotStart][..], "Check+Trial -Trial Decide"),
        (false, &[Badly], "Check+Trial -Trial Decide"),
        (false, &[], "Decide"),
        (true, &[], "Check+Trial Review Decide"),
        (false, &[], "Decide"),
        (true, &[], "Check+Trial Decide"),
    ] {
        assert_eq!(story.verify(again, script), expected, "{again} {script:?}");
    }

    story.edit(&["src/a"]);
    story.candidate.hazards.push(Reason::at(Code::Secret, "src/a", "has a token"));
    assert_eq!(story.verify(false, &[]), "Check+Trial Decide");
}

#[test]
fn verify_again_repeats_a_review_that_had_no_sandbox_once() {
    let mut story = Story::new();
    story.policy.sandbox = SandboxKind::None;
    story.play(&[]);
    story.policy.sandbox = SandboxKind::Bubblewrap;
    assert_eq!(story.verify(false, &[]), "Check Decide");
    assert_eq!(story.verify(true, &[Well, Ends(Crashed)]), "Check Review Decide");
    assert_eq!(story.verify(true, &[]), "Check Review Decide");
    assert_eq!(story.verify(true, &[]), "Check Decide");
}

#[test]
fn a_service_that_fails_after_each_tool_call_is_not_retried_for_ever() {
    let mut story = Story::new();
    let mut counts = Vec::new();
    for _ in 0..13 {
        story.session(&RoleName::new("verifier"), 1, Ends(How::RateLimited));
        story.change.sessions.last_mut().unwrap().has_used_tools = true;
        counts.push(crate::workflow::outage::failures(&story.change, &story.change.sessions[0].start));
    }
    assert_eq!(counts[9..], [1, 1, 2, 3]);
}
