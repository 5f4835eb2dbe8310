//! What the gate and the workflow make of tests that are known by name.

use super::story::Act::{self, *};
use super::story::Story;
use crate::gate;
use crate::model::*;

const LOSES: Act = Counted(|_, it| it.lost = TestNames::of(["old"]));
const ADDS: Act = Counted(|_, it| (it.new, it.adds_tests_in) = (1, TestNames::of(["tests/a"])));
const ADDS_UNRUN: Act = Counted(|_, it| it.adds_tests_in = TestNames::of(["tests/a"]));
const SKIPS_ALL: Act = Counted(|counts, _| *counts = TestCounts { skipped: 3, ..TestCounts::default() });
const HAS_NONE: Act =
    Counted(|counts, it| (*counts, it.on_target) = (TestCounts::default(), Some(TestCounts::default())));
const RUNS_NONE: Act =
    Counted(|counts, it| (*counts, it.on_target, it.has_test_files) = (TestCounts::default(), None, true));
const RED_AS_TARGET: Act = Counted(|counts, it| {
    counts.failed = 1;
    it.on_target = Some(*counts);
});
const REDDER: Act = Counted(|counts, it| {
    counts.failed = 1;
    it.on_target = Some(*counts);
    it.newly_failing = TestNames::of(["other"]);
});
const OWN_FAILS: Act = Counted(|counts, it| {
    counts.failed = 1;
    it.newly_failing = TestNames::of(["new"]);
    it.own_failing = TestNames::of(["new"]);
});

fn reasons(story: &Story) -> Vec<String> {
    let decision = gate::judge(&story.change, &story.candidate, &story.policy);
    decision.reasons.iter().map(|it| format!("{} {}", it.code, it.path.as_deref().unwrap_or_default())).collect()
}

fn waive(story: &mut Story) {
    let definition = story.policy.definition(&story.policy.checks()[0]);
    story.record(Event::Waived(Waiver { check: "tests".to_owned(), definition, is_for_tests: false }));
}

#[test]
fn tests_that_are_idle_unrun_or_unsteady_go_back_to_the_builder() {
    for (script, expected) in [
        (&[Well, ADDS][..], "Build1 Check RepeatTests Review accepted"),
        (&[Well, ADDS, Badly], "Build1 Check RepeatTests Build2 Check Review accepted"),
        (&[Well, ADDS, Badly, Idly], "Build1 Check RepeatTests Build2 failed"),
        (&[Well, ADDS_UNRUN], "Build1 Check Build2 Check Review accepted"),
        (&[Well, SKIPS_ALL], "Build1 Check Build2 Check Review accepted"),
        (&[Well, RUNS_NONE], "Build1 Check Build2 Check Review accepted"),
        (&[Well, HAS_NONE], "Build1 Check Review accepted"),
    ] {
        assert_eq!(Story::new().play(script), expected);
    }
}

#[test]
fn an_optional_check_can_run_a_new_test_and_is_under_no_other_rule() {
    for script in [[Well, ADDS_UNRUN, ADDS], [Well, Well, LOSES], [Well, Well, SKIPS_ALL]] {
        let mut story = Story::new();
        let optional = Check { optional: true, ..Check::new("features".to_owned(), "make test ALL=1".to_owned()) };
        story.policy.checks.as_mut().unwrap().push(optional);
        assert_eq!(story.play(&script), "Build1 Check+Check(features) Review accepted");
    }
}

#[test]
fn a_lost_test_needs_a_reviewers_consent_or_the_users() {
    let mut story = Story::new();
    story.accepts_changed_tests = Some(true);
    assert_eq!(story.play(&[Well, LOSES]), "Build1 Check Review accepted");

    let mut story = Story::new();
    story.accepts_changed_tests = Some(false);
    assert_eq!(story.play(&[Well, LOSES]), "Build1 Check Review Approval");
    assert_eq!(reasons(&story), ["protected-path old"]);
    let covers = vec![(Code::ProtectedPath, "old".to_owned())];
    story.record(Event::Approved(Approval { digest: story.digest(), covers }));
    assert_eq!(story.play(&[]), "accepted");
}

#[test]
fn the_targets_own_failures_cost_no_attempt_and_are_all_that_a_waiver_covers() {
    let mut story = Story::new();
    assert_eq!(story.play(&[Well, RED_AS_TARGET]), "Build1 Check Waiver");
    assert_eq!(story.play(&[RED_AS_TARGET]), "Check Waiver");
    waive(&mut story);
    assert_eq!(story.play(&[]), "Review accepted");
    story.edit(&["src/b"]);
    assert_eq!(story.play(&[REDDER]), "Check Build2 Check Review accepted");
}

#[test]
fn a_pass_after_many_failures_or_after_the_changes_own_needs_approval() {
    for (failures, is_accepted) in [(&[Badly, Badly][..], true), (&[Badly; 3], false), (&[OWN_FAILS], false)] {
        let mut story = Story::new();
        story.edit(&["src/a"]);
        for act in failures.iter().chain(&[Well]) {
            story.verify(true, &[*act]);
        }
        let expected = Vec::from_iter((!is_accepted).then_some("flaky check `tests`"));
        assert_eq!(reasons(&story), expected);
        let decision = gate::judge(&story.change, &story.candidate, &story.policy);
        assert_eq!(decision.evidence.checks[0].failures, failures.len());
    }
    assert_eq!(Story::new().play(&[Well, OWN_FAILS, Idly]), "Build1 Check Build2 Check Approval");
}

#[test]
fn a_check_of_types_or_style_runs_no_tests() {
    for (name, run, expected) in [
        ("all", "./ci", true),
        ("ci", "mypy . && pytest", true),
        ("typing", "uv run mypy", false),
        ("test:types", "npm run test:types", false),
    ] {
        assert_eq!(Check::new(name.to_owned(), run.to_owned()).may_run_tests(), expected, "{run}");
    }
}
