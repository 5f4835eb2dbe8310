//! A review: what the reviewer is given, and what its verdict leads to.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::agents::{instructions, verdict};
use crate::checks::{Dependencies, Installing};
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::repo::{FileChange, ReviewedFile};
use crate::sandbox::SandboxDirs;
use crate::session::{Mode, SessionSpec};
use crate::{Result, text};

/// In bytes. A longer diff goes to the reviewer as a file.
const LONGEST_QUOTED_DIFF: usize = 96 << 10;
const LONGEST_QUOTED_ANSWER: usize = 16 << 10;
const MOST_LISTED_FILES: usize = 200;

/// What a project tells only its reviewers.
const GUIDE: &str = "REVIEW.md";

/// All that a review's prompt says, beyond what every role is told and what the gate knows.
#[derive(Serialize)]
pub struct Briefing {
    instructions: String,
    dependencies: Dependencies,
    files: Vec<String>,
    unlisted_files: usize,
    diff: Option<String>,
    diff_file: Option<PathBuf>,
    diff_lines: usize,
    generated_file: Option<PathBuf>,
    is_later_round: bool,
    /// What has changed since the role's last review.
    repair_file: Option<PathBuf>,
    rebuttal: Option<String>,
    disputed: Vec<FindingId>,
}

impl ClaimedChange {
    pub fn review(&self, survey: &Survey, diff: &Diff, role: &Role) -> Result<()> {
        let Survey { change, candidate, config, .. } = survey;
        let is_audit = change.spec.kind.audit().is_some();
        let commit = self.project.repo()?.draft_commit(&diff.tree, &candidate.onto, "The change")?;
        // An audit runs none of a stranger's code by itself.
        let installing = if is_audit { Installing::OnlyTheTargets } else { Installing::AsNeeded };
        let prepared = self.target(survey).checkout_for_reading(&commit, &candidate.onto, installing)?;
        let dirs = &prepared.checkout.dirs;
        let briefing = self.briefing(survey, diff, role, dirs, prepared.dependencies)?;

        let findings: Vec<_> =
            change.open_findings(&diff.digest).filter(|finding| finding.is_for(&role.name)).collect();
        let considered: Vec<_> = findings.iter().map(|finding| finding.id.clone()).collect();
        let is_asked = !crate::gate::trials::broken(change, candidate, &config.policy).is_empty()
            || !crate::gate::counted::lost(change, diff, &config.policy).is_empty();
        let session_spec = SessionSpec {
            role,
            attempt: change.attempts().max(1),
            system: role.prompt.clone(),
            prompt: self.prompter(survey, dirs)?.review(role, &findings, &briefing)?,
            mode: Mode::Headless,
            resume: None,
            open_findings: considered.clone(),
        };
        self.run_session(survey, dirs, session_spec, |session, answer| {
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
            let verdict = Verdict {
                role: role.name.clone(),
                digest: diff.digest.clone(),
                task: change.task_hash(),
                session: session.clone(),
                sandbox: config.policy.sandbox,
                findings: objections.into_iter().map(raise).collect::<Result<_>>()?,
                considered,
                resolved,
                disputed: briefing.disputed,
                accepts_changed_tests: is_asked.then_some(accepts_changed_tests),
            };
            let learnt = verdict.findings.iter().filter_map(|finding| Lesson::from(finding, &self.name, &diff.paths));
            // What is said of a stranger's diff must not find its way into builders' prompts.
            let mut lessons: Vec<_> = learnt.filter(|_| !is_audit).map(Event::LessonLearnt).collect();
            lessons.extend(verdict.withdrawn().map(|finding| Event::LessonDeleted { finding: finding.clone() }));
            Ok(Ok([Event::VerdictGiven(verdict)].into_iter().chain(lessons).collect()))
        })
    }

    /// Also writes the diffs that it names into the sandbox.
    fn briefing(
        &self,
        survey: &Survey,
        diff: &Diff,
        role: &Role,
        dirs: &SandboxDirs,
        dependencies: Dependencies,
    ) -> Result<Briefing> {
        let Survey { change, candidate, config, tip } = survey;
        let repo = self.project.repo()?;
        let inside = self.project.sandbox(config)?.inside(dirs, SandboxDirs::FILES);
        let attach = |name: &str, text: &str| dirs.write(SandboxDirs::FILES, name, text).map(|()| inside.join(name));

        let files = repo.review_diff(&candidate.onto, &diff.tree, tip)?;
        // Where all of it is generated, that is the change.
        let is_apart = |file: &&ReviewedFile| file.is_generated && files.iter().any(|other| !other.is_generated);
        let patch: String = files.iter().filter(|file| !is_apart(file)).map(|file| &*file.text).collect();
        let generated: String = files.iter().filter(is_apart).map(|file| &*file.text).collect();
        let is_long = patch.len() > LONGEST_QUOTED_DIFF;

        // More that the user has asked for since is owed a whole review.
        let earlier = change.evidence.verdicts.iter().rfind(|it| it.role == role.name && it.task == change.task_hash());
        // A verdict names no tree, but the checks that came before it do.
        let checked = earlier.and_then(|it| change.evidence.checks.iter().rfind(|result| result.digest == it.digest));
        let mut repair = String::new();
        if let Some(checked) = checked.filter(|it| it.digest != diff.digest && repo.has_tree(it.tree.as_str())) {
            let since = repo.review_diff(&checked.tree, &diff.tree, tip)?;
            repair = since.iter().filter(|file| !file.is_generated).map(|file| &*file.text).collect();
        }

        let dispute = change.dispute(&role.name, &diff.digest);
        let rebuttal = dispute.as_ref().map(|dispute| self.project.blobs().get(dispute.answer)).transpose()?;
        Ok(Briefing {
            instructions: self.instructions_for_review(tip)?,
            dependencies,
            files: files.iter().take(MOST_LISTED_FILES).map(line_for).collect(),
            unlisted_files: files.len().saturating_sub(MOST_LISTED_FILES),
            diff_file: is_long.then(|| attach("change.diff", &patch)).transpose()?,
            diff_lines: patch.lines().count(),
            diff: (!is_long).then_some(patch),
            generated_file: (!generated.is_empty()).then(|| attach("generated.diff", &generated)).transpose()?,
            is_later_round: earlier.is_some_and(|it| it.digest != diff.digest || dispute.is_some()),
            repair_file: (!repair.is_empty()).then(|| attach("repair.diff", &repair)).transpose()?,
            rebuttal: rebuttal.map(|answer| text::excerpt(&answer, LONGEST_QUOTED_ANSWER)),
            disputed: dispute.iter().flat_map(|it| &it.findings).map(|finding| finding.id.clone()).collect(),
        })
    }

    /// The target's, which the builder had too, and its guide for reviewers. The user's own say how they like to work.
    fn instructions_for_review(&self, target: &CommitId) -> Result<String> {
        let repo = self.project.repo()?;
        let read = |path: &Path| repo.file_at(target, path).ok()?;
        let mut all = instructions::gather(None, &self.project.env.home(), &repo.paths_at(target)?, read);
        if let Some(guide) = read(Path::new(GUIDE)) {
            let guide = text::excerpt(&text::as_saved(&guide), LONGEST_QUOTED_DIFF);
            all += &format!("\n# The project's instructions for reviewers, from {GUIDE}\n\n{}\n", guide.trim());
        }
        Ok(all)
    }
}

fn line_for(file: &ReviewedFile) -> String {
    let mut facts = match &file.kind {
        FileChange::Added => vec!["new".to_owned()],
        FileChange::Deleted => vec!["deleted".to_owned()],
        FileChange::Edited => Vec::new(),
        FileChange::MovedFrom(path) => vec![format!("from {path}")],
    };
    facts.extend((file.added + file.removed > 0).then(|| format!("+{} -{}", file.added, file.removed)));
    facts.extend(file.is_generated.then(|| "generated".to_owned()));
    let facts = if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
    text::inline(&format!("{}{facts}", file.path))
}
