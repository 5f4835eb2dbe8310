//! What the user can do about the gate's answer.

use crate::gate::{EvidenceStatus, GateDecision};
use crate::model::{ChangeName, Code, Item, Part, Reason};

pub fn how_to_deliver(name: &ChangeName, digest: &str, is_for_publishing: bool) -> String {
    match is_for_publishing {
        true => format!("Publish it with `supervisor publish {name} --digest {digest}`."),
        false => format!("Land it with `supervisor land {name} --digest {digest}`."),
    }
}

pub fn next_steps(decision: &GateDecision, by_hand: bool, is_for_publishing: bool) -> Vec<String> {
    let name = &decision.change;
    let digest = decision.diff_sha256.as_ref().map(|digest| digest.short()).unwrap_or_default();
    if decision.accepted && decision.part == Part::Member {
        return vec![format!("It lands with the rest of its run; `supervisor resume {name}` says how that stands.")];
    }
    if decision.accepted {
        return vec![how_to_deliver(name, &digest, is_for_publishing)];
    }
    if decision.part == Part::Lead {
        return vec![format!(
            "`supervisor resume {name}` goes on with the run. `supervisor gate-check CHANGE` has advice for each change."
        )];
    }
    let is_adopted = decision.part == Part::Adopted;
    let mend = if is_adopted {
        "Mend it in a commit".to_owned()
    } else if by_hand {
        "Mend it in the worktree".to_owned()
    } else {
        format!("Tell the builder with `supervisor send {name} \"...\"`")
    };
    let verify = format!("Produce the missing evidence with `supervisor verify {name}`.");
    let is_owed =
        decision.evidence.reviews.iter().any(|review| {
            review.standing == EvidenceStatus::Owed || matches!(review.standing, EvidenceStatus::Stale(_))
        });
    let is_red = decision.has(Code::CheckFailed) || decision.has(Code::NoChecks) || decision.is_withheld();
    let approve = format!("`supervisor approve {name} --digest {digest}`");
    let mut failed = decision.evidence.checks.iter().filter(|check| check.standing.is_failed());
    let is_waivable = |check: &Item| check.tests.as_ref().is_some_and(|tests| tests.fails_only_as_the_target_does);
    let red_on_the_target = failed.next().filter(|first| is_waivable(first) && failed.all(is_waivable));
    let step = |reason: &Reason| match reason.code {
        Code::Secret => {
            Some(format!("{mend}. If it is no credential, read `supervisor diff {name}` and run {approve}."))
        }
        Code::Conflict if reason.approvable => {
            Some(format!("{mend}. To keep that version as it is, read `supervisor diff {name}` and run {approve}."))
        }
        Code::Flaky => Some(format!("{mend}. If you trust the pass, run {approve}.")),
        Code::CheckFailed if reason.approvable => {
            Some(format!("{mend}. To land it as it is, read `supervisor diff {name}` and run {approve}."))
        }
        _ if reason.approvable => Some(format!("Read `supervisor diff {name}`, then allow that with {approve}.")),
        Code::EmptyDiff => Some(format!("If it has no more use, remove it with `supervisor change rm {name}`.")),
        Code::OpenQuestion => Some("Answer with `supervisor answer ID TEXT`.".to_owned()),
        Code::NoChecks => Some(crate::workflow::no_checks().next),
        Code::NoEvidence | Code::StaleEvidence => Some(verify.clone()).filter(|_| !is_red),
        Code::OpenFinding if is_owed => Some(verify.clone()).filter(|_| !is_red),
        Code::OpenFinding => Some(format!("{mend}, or overrule a finding with `supervisor dismiss FINDING REASON`.")),
        Code::CheckFailed if decision.reasons.iter().any(|it| it.not_started) => Some(format!(
            "{mend}, if the change is the cause. If not, mend this machine or the project's commands (`supervisor init` \
             writes detected ones down), then run `supervisor verify {name} --again`."
        )),
        Code::CheckFailed if let Some(check) = red_on_the_target => Some(format!(
            "To do without the tests that fail on the target too, run `supervisor waive {name} {}`.",
            crate::text::inline(&shlex::try_quote(&check.name).unwrap_or_default())
        )),
        Code::CheckFailed if reason.fails_on_target && !reason.approvable => Some(format!(
            "{mend}, or do without a check that the target fails too: `supervisor waive {name} CHECK`. \
                 If the cause was outside, repeat it with `supervisor verify {name} --again`."
        )),
        Code::CheckFailed if decision.has_only_its_message_failed() => {
            Some(format!("{mend}, or give your own message with `supervisor land {name} --message TEXT`."))
        }
        Code::CheckFailed => {
            Some(format!("{mend}. If the check is flaky, repeat it with `supervisor verify {name} --again`."))
        }
        Code::Conflict if is_adopted => Some("Merge the target into it, or rebase it, with git.".to_owned()),
        Code::Conflict if decision.tree.is_none() => Some(format!(
            "Write the merge into the worktree with `supervisor change sync {name}`, or have a builder resolve it with \
                 `supervisor {}`.",
            if by_hand { format!("send {name} \"...\"") } else { format!("resume {name}") }
        )),
        _ => Some(format!("{mend}.")),
    };
    let mut steps: Vec<String> = Vec::new();
    for step in decision.reasons.iter().filter_map(step) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    steps
}
