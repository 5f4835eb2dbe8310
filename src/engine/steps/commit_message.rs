//! The whole message of a commit that lands: as the user's hook leaves it, and with our trailers.

use crate::checks::{CheckExecutor, CheckJob, LocalExecutor};
use crate::engine::claimed::ClaimedChange;
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::{Survey, as_written};
use crate::{Problem, Result, text};

pub struct Message {
    pub text: String,
    /// Why the user's hook has not passed it.
    pub notice: Option<String>,
}

/// What bears on a commit's message, apart from the change.
#[derive(Default)]
pub struct Wording<'a> {
    /// The user's own.
    pub message: Option<&'a str>,
    /// The branch that the commit is for, if that is not the target.
    pub branch: Option<&'a str>,
    /// The user's reason for passing over the gate.
    pub overridden: Option<&'a str>,
}

impl Wording<'_> {
    pub fn with_trailers(&self, text: &str, diff: &Diff, decision: &GateDecision) -> String {
        let ours = our_trailers(diff, decision, self.overridden);
        format!("{}\n", crate::secrets::redact(&trailers::appended(text, &ours)))
    }
}

impl ClaimedChange {
    /// Without our trailers.
    pub fn commit_message(&self, survey: &Survey, wording: &Wording) -> Result<Message> {
        let repo = self.project.repo()?;
        let mut text = self.project.commit_message(&repo, survey, wording.message)?;
        let mut notice = None;
        let diff = survey.landable()?;
        if let Some(hook) = repo.hook(Hook::COMMIT_MSG)? {
            let branch =
                wording.branch.map(str::to_owned).map_or_else(|| repo.local_name(&survey.change.spec.target), Ok)?;
            let check = Hook { commit: Some(ProposedCommit { branch, message: text.clone() }), ..hook }.into_check();
            let policy = &survey.config.policy;
            let is_waived = |it: &Check| it.commit_to_vet().is_some() && survey.change.is_waived(it, policy);
            let must_pass = wording.overridden.is_none() && !policy.checks().iter().any(is_waived);
            let job =
                CheckJob { in_a_copy: true, ..CheckJob::new(diff.tree.clone(), survey.candidate.onto.clone(), check) };
            let run = LocalExecutor(self.target(survey)).run(&job)?;
            match run.outcome {
                CheckOutcome::Passed => text = as_written(&run.message.unwrap_or(text), self.name.as_str()),
                CheckOutcome::Failed(_) if must_pass => {
                    return Err(refusal(&survey.change, &run.log));
                }
                outcome => notice = Some(format!("your commit-msg hook {outcome}")),
            }
        }
        Ok(Message { text, notice })
    }
}

fn refusal(change: &Change, log: &str) -> Problem {
    let name = change.name();
    let next = match change.spec.kind {
        ChangeKind::Member => format!("Ask for another with `supervisor send {name} \"...\"`."),
        _ if change.publishing.destination.is_some() => {
            format!("Give another with `supervisor publish {name} --message TEXT`.")
        }
        _ => format!("Give another with `supervisor land {name} --message TEXT`."),
    };
    let cause = format!("your commit-msg hook refused the message\n{}", text::excerpt(log, 2000));
    Problem::new(cause, format!("Nothing has moved. {next}"))
}

fn our_trailers(diff: &Diff, decision: &GateDecision, overridden: Option<&str>) -> Vec<String> {
    let mut lines = vec![format!("{} {}", trailers::DIGEST, diff.digest)];
    if let Some(reason) = overridden {
        lines.push(format!("{} {}", trailers::OVERRIDE, text::inline(reason)));
        return lines;
    }
    let passed = |kind: &str, item: &Item| {
        let remark = item.standing.caveat().map(|caveat| format!(" ({caveat})")).unwrap_or_default();
        format!("Supervisor-{kind}: {}{remark}", text::inline(&item.name))
    };
    lines.extend(decision.evidence.checks.iter().map(|check| passed("Check", check)));
    lines.extend(decision.evidence.reviews.iter().map(|review| passed("Review", review)));
    lines.extend((decision.sandbox == Some(SandboxKind::None)).then(|| "Supervisor-Sandbox: none".to_owned()));
    lines
}
