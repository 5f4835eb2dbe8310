//! The whole message of a commit that lands: as the user's hook leaves it, and with our trailers.

use super::land_options::LandOptions;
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

impl ClaimedChange {
    pub fn commit_message(&self, survey: &Survey, options: &LandOptions) -> Result<Message> {
        let repo = self.project.repo()?;
        let mut text = self.project.commit_message(&repo, survey, options.message.as_deref())?;
        let mut notice = None;
        let diff = survey.landable()?;
        if let Some(hook) = repo.hook(Hook::COMMIT_MSG)? {
            let branch = options.branch.clone().map_or_else(|| repo.current_name(&survey.change.spec.target), Ok)?;
            let check = Hook { commit: Some(ProposedCommit { branch, message: text.clone() }), ..hook }.into_check();
            let policy = &survey.config.policy;
            let is_waived = |it: &Check| it.commit_to_vet().is_some() && survey.change.is_waived(it, policy);
            let must_pass = options.overridden.is_none() && !policy.checks().iter().any(is_waived);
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
        let ours = our_trailers(diff, &survey.judge(), options.overridden.as_deref());
        Ok(Message { text: format!("{}\n", crate::secrets::redact(&trailers::appended(&text, &ours))), notice })
    }
}

fn refusal(change: &Change, log: &str) -> Problem {
    let name = change.name();
    let next = match change.spec.kind {
        ChangeKind::Member => format!("Ask for another with `supervisor send {name} \"...\"`."),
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
        let remark = match item.standing {
            EvidenceStatus::Flaky => " (flaky)",
            EvidenceStatus::Waived(_) => " (failed, and waived)",
            EvidenceStatus::LeftOut(_) => " (left out)",
            _ => "",
        };
        format!("Supervisor-{kind}: {}{remark}", text::inline(&item.name))
    };
    lines.extend(decision.evidence.checks.iter().map(|check| passed("Check", check)));
    lines.extend(decision.evidence.reviews.iter().map(|review| passed("Review", review)));
    lines.extend((decision.sandbox == Some(SandboxKind::None)).then(|| "Supervisor-Sandbox: none".to_owned()));
    lines
}
