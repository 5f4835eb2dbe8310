//! Events as lines of a story.

use super::Tone;
use crate::model::*;
use crate::text::{self, counted, listed};

/// No lines for an event that means nothing to a reader.
pub fn narrate(event: &Event) -> Vec<(Tone, String)> {
    let mut lines = Vec::from_iter(headline(event));
    if let Event::VerdictGiven(verdict) = event {
        let tone = |finding: &Finding| if finding.is_blocking() { Tone::Bad } else { Tone::Quiet };
        lines.extend(verdict.findings.iter().map(|it| (tone(it), format!("{} {it}", it.objection.severity))));
    }
    if let Event::Refused(Refusal { reasons, .. }) = event {
        lines.extend(reasons.iter().map(|it| (Tone::Bad, format!("{}: {}", it.code, it.message))));
    }
    lines.into_iter().map(|(tone, line)| (tone, text::inline(&line))).collect()
}

/// As [`narrate`], and with what is too much for a story: each tool call, and the ids of sessions.
pub fn narrate_in_full(event: &Event) -> Vec<(Tone, String)> {
    let line = match event {
        Event::SessionStarted(start) => (Tone::Busy, format!("{} {start}", start.session)),
        Event::ToolCalled(ToolCall { session, tool, input, by_sub_agent, .. }) => {
            let who = if *by_sub_agent { " (sub-agent)" } else { "" };
            let tool = if tool == ToolCall::SHELL { "$" } else { tool };
            (Tone::Quiet, format!("{session}{who} {tool} {}", input.trim().replace('\n', " ⏎ ")))
        }
        _ => return narrate(event),
    };
    vec![(line.0, text::inline(&line.1))]
}

fn headline(event: &Event) -> Option<(Tone, String)> {
    use Tone::*;
    Some(match event {
        Event::Notice { text } => (Attention, text.clone()),
        Event::ChangeOpened(spec) if spec.kind == ChangeKind::Member => return None,
        Event::ChangeOpened(spec) if spec.kind == ChangeKind::Only => {
            (Quiet, format!("one change, {}, by {}", spec.name, listed(&spec.steps)))
        }
        Event::ChangeOpened(spec) if let Some(Audit { head, policy }) = spec.kind.audit() => {
            (Quiet, format!("audit of {:.12}..{head:.12}, under the policy of {policy:.12}", spec.base))
        }
        Event::ChangeOpened(spec) if let Some(adoption) = spec.kind.adoption() => {
            (Quiet, format!("adopted {adoption}, for {}", spec.target))
        }
        Event::Based { dropped, .. } if !dropped.is_empty() => {
            let commits = listed(dropped.iter().map(|commit| format!("{commit:.12}")));
            (Attention, format!("the target has dropped {commits} or never had it, so what that changed is left out of the diff"))
        }
        Event::Retargeted { target } => (Attention, format!("its target is now {target}")),
        Event::Relocated { .. } => (
            Attention,
            "this repository is a copy, so the change goes on from its snapshot and leaves the original's worktree alone".to_owned(),
        ),
        Event::Readopted(spec) => (Quiet, format!("adopted again, for {}", spec.target)),
        Event::ChangeOpened(spec) => (Quiet, format!("opened on {} at {:.12}", spec.target, spec.base)),
        Event::BaseChecked(CheckResult { name, outcome: CheckOutcome::Passed, .. }) => {
            (Good, format!("check {name} passes on the base"))
        }
        Event::BaseChecked(result) if !result.has_started() => return None,
        Event::BaseChecked(CheckResult { name, outcome: outcome @ CheckOutcome::LeftOut(_), .. })
        | Event::CheckFinished(CheckResult { name, outcome: outcome @ CheckOutcome::LeftOut(_), .. }) => {
            (Attention, format!("check {name} {outcome}"))
        }
        Event::MutantsTried(result) if result.score.has_news() => super::mutants(&result.score),
        Event::MutantsTried(_) => return None,
        Event::EnvironmentChanged { .. } => {
            (Plain, "the toolchains or the sandbox's settings have changed, so what failed runs again".to_owned())
        }
        Event::BaseChecked(CheckResult { name, outcome: how, .. }) => (
            Attention,
            format!("check {name} already {how} on the base; it must pass, unless you `supervisor waive` it"),
        ),
        Event::Forked(Fork { from_run, from_change, attempt, role, .. }) => {
            (Plain, format!("forked for the {role}, at attempt {attempt} of {from_change} in run {from_run}"))
        }
        Event::LessonDeleted { finding } => (Plain, format!("deleted the lesson of {finding}")),
        Event::WaiverEnded { check } => {
            (Attention, format!("check {check} now passes on the base, so your waiver ends"))
        }
        Event::Waived(Waiver { check, .. }) => {
            (Attention, format!("you waived check {check}"))
        }
        Event::SetupWrote { .. } => {
            (Quiet, "what setup wrote stays out of the change, unless the builder edits it".to_owned())
        }
        Event::DocumentWritten { role, .. } => (Good, format!("the {role} has written its part")),
        Event::PlanAccepted(plan) if plan.changes.is_empty() => return None,
        Event::PlanAccepted(plan) => (
            Good,
            format!(
                "planned {}: {}",
                counted(plan.changes.len(), "change"),
                listed(plan.changes.iter().map(|it| &it.name))
            ),
        ),
        Event::Asked(question) => (Attention, format!("the {} asks {question}", question.asked_by)),
        Event::Answered { question, answer, .. } => (Plain, format!("you answered {question}: {answer}")),
        Event::PathsRequested(request) => {
            (Attention, format!("asks for {}: {}", listed(request.paths.patterns()), request.reason))
        }
        Event::PathsGranted { paths } => (Plain, format!("may also change {}", listed(paths.patterns()))),
        Event::MailDelivered(Mail { from, text }) => {
            (Plain, format!("message from {from}: {}", text::headline(text, 200)))
        }
        Event::StageDone { role, frozen } if frozen.is_empty() => (Good, format!("the {role} is done")),
        Event::StageDone { role, frozen } => {
            (Good, format!("the {role}'s tests fail, as they should, and are now fixed: {}", listed(frozen.keys())))
        }
        Event::QueueJoined { behind: Some(other) } => (Plain, format!("in the merge queue, behind {other}")),
        Event::Dequeued => (Attention, "goes back to its builder, on top of the changes before it".to_owned()),
        Event::Stacked(entry) => (Good, format!("passed in the merge queue, as diff {}", entry.digest.short())),
        Event::Halted(Halt::Accepted { digest }) => (Good, format!("accepted diff {}", digest.short())),
        Event::Halted(Halt::Waiting(problem)) => (Attention, format!("waiting for you: {}", problem.cause)),
        Event::Halted(Halt::Failed(problem) | Halt::Broken(problem)) => (Bad, format!("failed: {}", problem.cause)),
        Event::Halted(Halt::Unlanded(problem)) => (Attention, format!("accepted, but not landed: {}", problem.cause)),
        Event::Halted(Halt::Cancelled) => (Attention, "cancelled".to_owned()),
        Event::Halted(Halt::Interrupted) => (Attention, "interrupted".to_owned()),
        Event::MessageSent { text } => (Plain, format!("you said: {}", text::headline(text, 100))),
        Event::Steered { text: Some(text) } => (Plain, format!("you typed: {}", text::headline(text, 100))),
        Event::Steered { text: None } => {
            (Attention, "you began a turn; the reviewer will not see its words unless you `send` them".to_owned())
        }
        Event::Commented(finding) => (Plain, format!("you raised {finding}")),
        Event::SessionStarted(start) => (Busy, start.to_string()),
        Event::BudgetSet(budget) => (Plain, format!("you set the budget to {}", text::dollars(budget.usd.get()))),
        Event::Parked { until, by_outage } => (Attention, super::parked(*until, *by_outage)),
        Event::ModelNamed { role, model } => (Plain, format!("the {role}'s model is {model}")),
        Event::TurnContinued => (Busy, "the builder goes on".to_owned()),
        Event::TurnPaused { problem } => (Attention, format!("waiting for you: {}", problem.cause)),
        Event::SessionEnded { ending, .. } if ending.how == How::Finished => return None,
        Event::SessionEnded { ending, .. } => {
            (if ending.how.is_fault() { Bad } else { Attention }, format!("the session {ending}"))
        }
        Event::SnapshotTaken(Snapshot { digest: Some(digest), files, .. }) => {
            (Plain, format!("snapshot: diff {}, {}", digest.short(), counted(*files, "file")))
        }
        Event::SnapshotTaken(snapshot) => (Plain, format!("snapshot kept as {:.12}", snapshot.commit)),
        Event::SyncStarted(Sync { from: Some(branch), conflicts, .. }) => {
            let conflicts = Some(listed(conflicts.iter().map(|it| &it.path))).filter(|it| !it.is_empty());
            let conflicts = conflicts.map(|paths| format!(", with conflicts in {paths}")).unwrap_or_default();
            (Attention, format!("took in what others pushed to {branch}{conflicts}"))
        }
        Event::SyncStarted(Sync { onto, conflicts, .. }) if conflicts.is_empty() => {
            (Plain, format!("merged the target, at {onto:.12}"))
        }
        Event::SyncStarted(Sync { conflicts, .. }) => {
            (Attention, format!("merged the target, with conflicts in {}", listed(conflicts.iter().map(|it| &it.path))))
        }
        Event::CheckFinished(result @ CheckResult { name, outcome, .. }) if !result.has_passed() => {
            let tests = result.tests.as_ref().map(|_| format!(" ({})", result.summary())).unwrap_or_default();
            let place = result.placement.elsewhere().map(|it| format!(", {it}")).unwrap_or_default();
            (Bad, format!("check {name} {outcome}{tests}{place}"))
        }
        Event::CheckFinished(result @ CheckResult { name, millis, sandbox, .. }) => {
            let tests = result.tests.as_ref().map(|_| format!(" ({})", result.summary())).unwrap_or_default();
            let caveat = if *sandbox == SandboxKind::None { ", without a sandbox" } else { "" };
            let caveat = match result.placement.elsewhere() {
                Some(place) if result.placement.executor_is_sandbox => format!(", {place}"),
                Some(place) => format!(", {place}{caveat}"),
                None => caveat.to_owned(),
            };
            (Good, format!("check {name} passed in {:.1}s{tests}{caveat}", *millis as f64 / 1000.0))
        }
        Event::TestsRepeated(Repetition { unsteady, rounds, .. }) if unsteady.is_empty() => {
            (Plain, format!("the new tests were repeated {}, and none is flaky", counted(*rounds, "time")))
        }
        Event::TestsRepeated(Repetition { unsteady, .. }) => (Bad, format!("flaky when repeated: {unsteady}")),
        Event::TrialFinished(done @ TrialResult { trial, result, fails_anyway, .. }) => {
            let name = trial.name(&result.name);
            let how = result.outcome.to_string();
            match (trial, !result.has_passed()) {
                _ if !result.has_started() => (Attention, format!("check {name} {how}")),
                _ if *fails_anyway => (Attention, format!("check {name} {how}, as it does without them")),
                (Trial::TargetsTests, false) => (Good, format!("check {name} passed")),
                (Trial::NewTests, true) if done.holds() => (Good, format!("check {name} {how}, as it should")),
                _ => (Attention, format!("check {name} {how}")),
            }
        }
        Event::SecretsFound { reasons, .. } => (Bad, listed(reasons.iter().map(|reason| &reason.message))),
        Event::CheckAbandoned { name: Some(name) } => (Quiet, format!("check {name} did not run to its end")),
        Event::CheckAbandoned { name: None } => (Attention, "the check did not run to its end".to_owned()),
        Event::OutputsDropped { outputs } => (Quiet, format!("gc dropped {}", counted(outputs.len(), "old output"))),
        Event::VerdictGiven(verdict) => {
            let unresolved = listed(verdict.considered.iter().filter(|id| !verdict.resolved.contains(id)));
            let (tone, word) =
                if verdict.passes() && unresolved.is_empty() { (Good, "passed") } else { (Bad, "objects to") };
            let mut line = format!("{} {word} diff {}", verdict.role, verdict.digest.short());
            let resolved = listed(verdict.resolved.iter().filter(|id| !verdict.disputed.contains(id)));
            let withdrawn = listed(verdict.withdrawn());
            for (label, ids) in [("resolved", resolved), ("withdrawn", withdrawn), ("still open", unresolved)] {
                line.extend((!ids.is_empty()).then(|| format!("; {label}: {ids}")));
            }
            line.extend((verdict.accepts_changed_tests == Some(true)).then_some("; accepts the changed tests"));
            (tone, line)
        }
        Event::RevisionAsked { role } => (Plain, format!("the {role} is asked to revise")),
        Event::FindingDismissed { finding, reason } => (Plain, format!("you dismissed {finding}: {reason}")),
        Event::Approved(Approval { digest, covers }) => {
            (Plain, format!("you approved {} in diff {}", listed(covers.iter().map(|(_, path)| path)), digest.short()))
        }
        Event::Judged { reasons } if reasons.is_empty() => (Good, "the gate accepts".to_owned()),
        Event::Refused(Refusal { by, text, reasons, .. }) => match by {
            Refuser::Gate => (Bad, format!("the gate refuses {text}, for {}", counted(reasons.len(), "reason"))),
            Refuser::Supervisor => (Attention, format!("the supervisor refuses {text}")),
            Refuser::Cli => (Attention, format!("the agent's own program refuses: {text}")),
            Refuser::Proxy => (Attention, text.clone()),
        },
        Event::LandingAbandoned => (Attention, "the landing was called off".to_owned()),
        Event::Landed(Landing { branch, commit, overridden: Some(reason), .. }) => {
            (Attention, format!("overridden onto {branch} as {commit:.12}, past the gate: {reason}"))
        }
        Event::Landed(landing) => (Good, format!("landed diff {} on {}", landing.digest.short(), landing.place())),
        Event::MergeAsked { is_wanted: true } => (Plain, "it is to be merged when its CI and its reviews allow".to_owned()),
        Event::MergeAsked { is_wanted: false } => (Attention, "it is no longer to be merged by itself".to_owned()),
        Event::Unlanded => (Attention, "its target no longer has it, so it is open again".to_owned()),
        Event::PushStarted(Publication { commit, digest, .. }) => {
            (Plain, format!("pushing diff {} as {commit:.12}", digest.short()))
        }
        Event::PullRequestSeen(status) => {
            let tone = if status.ci == Some(CiState::Failed) && status.is_open() { Bad } else { Plain };
            (tone, format!("pull request {status}"))
        }
        Event::FeedbackReceived(Feedback { finding: Some(finding), .. }) => (Bad, finding.to_string()),
        Event::FeedbackReceived(Feedback { author, text, .. }) => (
            Attention,
            format!("{author} may not write to the repository, so no builder hears this: {}", text::headline(&text::inline(text), 300)),
        ),
        Event::ChangeRemoved => (Quiet, "removed".to_owned()),
        Event::RunStarted(_)
        | Event::WorktreeMade
        | Event::BaseCheckStarted { .. }
        | Event::LessonLearnt(_)
        | Event::Preflighted
        | Event::Furnished { .. }
        | Event::Prepared
        | Event::Resumed
        | Event::Based { .. }
        | Event::CommitMessagesKept { .. }
        | Event::CheckRemembered { .. }
        | Event::PlanOpened
        | Event::QueueJoined { behind: None }
        | Event::QueueLeft
        | Event::Enqueued { .. }
        | Event::Halted(Halt::Pending | Halt::Ready | Halt::Done)
        | Event::ConversationOpened { .. }
        | Event::Used(_)
        | Event::ToolCalled(_)
        | Event::Ruled(_)
        | Event::Judged { .. }
        | Event::Unparked
        | Event::Synced
        | Event::CheckStarted { .. }
        | Event::VerifyStarted
        | Event::LandingStarted(_)
        | Event::UndoStarted(_)
        | Event::UndoEnded
        | Event::BuilderAssigned { .. }
        | Event::DestinationChosen(_)
        | Event::PublicationWanted
        | Event::Pushed(_)
        | Event::PushArrived(_)
        | Event::PublicationEnded
        | Event::CommitsTakenIn { .. }
        | Event::PathsTakenIn { .. }
        | Event::FeedbackAnswered { .. }
        | Event::WorktreeFreed => return None,
    })
}
