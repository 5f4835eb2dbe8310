//! What a builder's turn needs before its session, and yields after it.

use std::path::Path;

use super::prompt;
use crate::Result;
use crate::agents::setup::{Sources, read_without_credentials};
use crate::agents::{self, instructions};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::repo::Worktree;
use crate::session::{Mode, SessionSpec};

impl ClaimedChange {
    pub fn build(&self, survey: &Survey, role: &Role, attempt: u32) -> Result<()> {
        let change = &survey.change;
        let Some(role) = &self.role_or_park(change, role)? else { return Ok(()) };
        let worktree = Worktree::of(change);
        let turns = change.turns().rev().filter(|turn| turn.start.agent == role.agent_name);
        let turns = turns.take_while(|turn| !turn.has_spoilt_its_conversation());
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
            if path.is_absolute() { read_without_credentials(path) } else { repo.file_at(target, path).ok()? }
        };
        let mut global = agents::adapter(role.agent.kind).preferences(env).instructions;
        global.extend(Sources { repo: &repo, tip: target, env }.local(instructions::LOCAL_FILE));
        Ok(instructions::gather(global, &env.home(), &repo.paths_at(target)?, read))
    }
}
