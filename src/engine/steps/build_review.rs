//! What a builder's turn and a review each need before their session, and yield after it.

use std::path::Path;

use super::prompt;
use crate::Result;
use crate::agents::{self, instructions, verdict};
use crate::checks::Checkout;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::repo::Worktree;
use crate::sandbox::SandboxDirs;
use crate::session::{Mode, SessionSpec};

/// A longer diff goes to the reviewer as a file.
const LONGEST_QUOTED_DIFF: usize = 96 << 10;

impl ClaimedChange {
    pub fn build(&self, survey: &Survey, role: &Role, attempt: u32) -> Result<()> {
        let change = &survey.change;
        let Some(role) = &self.role_or_park(change, role)? else { return Ok(()) };
        let worktree = Worktree::of(change);
        let turns = change.turns().rev().filter(|turn| turn.start.agent == role.agent_name);
        let turns = turns.take_while(|turn| !turn.ended(How::ConversationLost));
        let findings = prompt::to_mend(survey);
        let (mode, addendum) = match self.run()?.is_some_and(|run| run.interactive) {
            false => (Mode::Headless, ""),
            true if self.is_steered(change) => (Mode::Steered, ""),
            true => (Mode::Interactive, include_str!("../../../prompts/interactive.md")),
        };
        let session_spec = SessionSpec {
            role,
            attempt,
            mode,
            system: format!("{}{addendum}{}", role.prompt, self.instructions(role, &survey.tip)?),
            prompt: self.prompter(survey, &worktree.dirs())?.turn(role, attempt, &findings, &self.lessons(survey)?)?,
            resume: turns.filter_map(|turn| turn.conversation.as_deref()).next(),
            open_findings: findings.iter().map(|finding| finding.id.clone()).collect(),
        };
        self.run_session(survey, &worktree.dirs(), session_spec, |_, _| {
            Ok(Ok(Vec::from_iter(worktree.disarm(&[])?.map(|text| Event::Notice { text }))))
        })
    }

    pub fn instructions(&self, role: &Role, target: &CommitId) -> Result<String> {
        let repo = self.project.repo()?;
        let env = &self.project.env;
        let read = |path: &Path| {
            if path.is_absolute() { std::fs::read(path).ok() } else { repo.file_at(target, path).ok()? }
        };
        let global = agents::adapter(role.agent.kind).preferences(env).instructions;
        Ok(instructions::gather(global, &env.home(), &repo.paths_at(target)?, read))
    }

    pub fn review(&self, survey: &Survey, diff: &Diff, role: &Role) -> Result<()> {
        let Survey { change, candidate, config, .. } = survey;
        let Some(role) = &self.role_or_park(change, role)? else { return Ok(()) };
        let checkout = Checkout::of(&self.project, &candidate.onto, diff)?;
        let files = self.project.repo()?.patch(&candidate.onto, &diff.tree, false)?;
        let patch: String = files.iter().map(|file| String::from_utf8_lossy(&file.text).replace('\0', "\\0")).collect();
        let mut diff_file = None;
        if patch.len() > LONGEST_QUOTED_DIFF {
            std::fs::create_dir_all(checkout.dirs.part(SandboxDirs::FILES))?;
            std::fs::write(checkout.dirs.part(SandboxDirs::FILES).join("change.diff"), &patch)?;
            diff_file =
                Some(self.project.sandbox(config)?.inside(&checkout.dirs, SandboxDirs::FILES).join("change.diff"));
        }
        let findings: Vec<_> =
            change.open_findings(&diff.digest).filter(|finding| finding.is_for(&role.name)).collect();
        let considered: Vec<_> = findings.iter().map(|finding| finding.id.clone()).collect();
        let is_asked = !crate::gate::trials::broken(change, candidate, &config.policy).is_empty()
            || !crate::gate::counted::lost(change, diff, &config.policy).is_empty();
        let session_spec = SessionSpec {
            role,
            attempt: change.attempts().max(1),
            system: role.prompt.clone(),
            prompt: self.prompter(survey, &checkout.dirs)?.review(role, &findings, &patch, diff_file.as_deref())?,
            mode: Mode::Headless,
            resume: None,
            open_findings: considered.clone(),
        };
        self.run_session(survey, &checkout.dirs, session_spec, |session, answer| {
            let verdict::Answer { objections, mut resolved, accepts_changed_tests } = match answer.map(verdict::parse) {
                None => return Ok(Ok(Vec::new())),
                Some(Err(fault)) => return Ok(Err(fault)),
                Some(Ok(answer)) => answer,
            };
            resolved.retain(|id| considered.contains(id));
            let raise = |objection| {
                let id = FindingId::new(self.engine.store.next_id("F")?);
                Ok(Finding { id, role: Some(role.name.clone()), digest: diff.digest.clone(), objection })
            };
            let findings: Vec<_> = objections.into_iter().map(raise).collect::<Result<_>>()?;
            let lessons = findings.iter().filter_map(|finding| Lesson::from(finding, &self.name, &diff.paths));
            // What is said of a stranger's diff must not find its way into builders' prompts.
            let lessons = lessons.filter(|_| change.spec.kind.audit().is_none());
            let lessons: Vec<_> = lessons.map(Event::LessonLearnt).collect();
            let verdict = Verdict {
                role: role.name.clone(),
                digest: diff.digest.clone(),
                task: change.task_hash(),
                session: session.clone(),
                sandbox: config.policy.sandbox,
                findings,
                considered,
                resolved,
                accepts_changed_tests: is_asked.then_some(accepts_changed_tests),
            };
            Ok(Ok([Event::VerdictGiven(verdict)].into_iter().chain(lessons).collect()))
        })
    }
}
