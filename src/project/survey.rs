//! How a change, or a run's series of them, stands just now.

use super::{Included, Project};
use crate::config::Config;
use crate::gate::{self, GateDecision};
use crate::model::*;
use crate::repo::{Capture, FilePatch, Repo, Worktree};
use crate::{Context, Result, refuse, secrets, workflow};

/// A change, its candidate and its policy, all as of one tip of the target.
pub struct Survey {
    pub change: Change,
    pub candidate: Candidate,
    pub config: Config,
    pub tip: CommitId,
}

impl Survey {
    pub fn landable(&self) -> Result<&Diff> {
        self.candidate.landable().ok_or_else(|| crate::Problem::unforeseen("there is no candidate"))
    }

    /// Whether a review was held under another prompt than its role has now.
    pub fn has_other_prompt(&self, verdict: &Verdict) -> bool {
        let session = self.change.sessions.iter().find(|it| it.start.session == verdict.session);
        let now = self.config.role(&verdict.role).ok().and_then(|role| role.prompt.as_ref());
        now.is_some_and(|now| session.and_then(|it| it.start.system.clone()) != Some(Hash::of(&*secrets::redact(now))))
    }

    pub fn judge(&self) -> GateDecision {
        gate::judge(&self.change, &self.candidate, &self.config.policy)
    }
}

/// What a change is judged on.
#[derive(Clone, Debug, PartialEq)]
pub struct Footing {
    /// A commit of the target, whose policy applies.
    pub tip: CommitId,
    /// That commit, or a draft of what it will be when others have landed.
    pub onto: CommitId,
}

impl Footing {
    pub fn at(tip: CommitId) -> Self {
        Self { onto: tip.clone(), tip }
    }
}

/// What lands together: one change, or a run's, each on the one before.
pub struct Series {
    pub parts: Vec<Survey>,
    pub decision: GateDecision,
    /// From the target's tip to the last part, if every part could land.
    pub whole: Option<Diff>,
    pub tip: CommitId,
}

impl Series {
    fn of_one(only: Survey) -> Self {
        let whole = only.candidate.landable().cloned();
        Self { decision: only.judge(), whole, tip: only.tip.clone(), parts: vec![only] }
    }
}

pub struct Patch {
    pub files: Vec<FilePatch>,
    pub digest: Option<Digest>,
    pub obstacles: Vec<Reason>,
}

impl Project {
    /// For those who need the files themselves.
    pub fn check_worktree(&self, change: &Change) -> Result<()> {
        self.check_has_files(change)?;
        if self.has_lost_worktree(change)? {
            let name = change.name();
            refuse!(
                "{name} has lost its worktree",
                "Make it again from its snapshot with `supervisor change sync {name}`."
            );
        }
        Ok(())
    }

    /// Where a person finds its files, even if they are not ours to write.
    pub fn worktree_of(&self, change: &Change) -> Result<std::path::PathBuf> {
        let name = change.name();
        match change.spec.kind.adoption() {
            Some(Adoption { worktree: Some(dir), .. }) if dir.is_dir() => Ok(dir.clone()),
            Some(adoption) => refuse!(
                "{name} is {adoption}, which has no worktree",
                "Check it out with `git worktree add`, and adopt that path."
            ),
            None => self.check_worktree(change).map(|()| change.spec.worktree.clone()),
        }
    }

    fn check_has_files(&self, change: &Change) -> Result<()> {
        let name = change.name();
        let dir = change.spec.worktree.display();
        if change.spec.kind == ChangeKind::Lead {
            refuse!(
                "{name} is a run, and this needs one change",
                "Name one from `supervisor status`, or use `supervisor resume {name}`."
            );
        }
        if let Some(adoption) = change.spec.kind.adoption() {
            let target = &change.spec.target;
            refuse!(
                "{name} is adopted, so its files are only ever read",
                "Work on {adoption} with your own tools, and merge or rebase {target} there, \
                 or give it a builder with `supervisor send {name} \"...\"`."
            );
        }
        check_not_audit(change)?;
        if !change.workspace.has_worktree
            && change.landed().is_none()
            && !matches!(change.spec.kind, ChangeKind::Hand | ChangeKind::Agent)
        {
            refuse!("{name} has not started yet", "Wait for it with `supervisor resume {name}`.");
        }
        if !change.workspace.has_worktree {
            refuse!(
                "{name} has no worktree at {dir}",
                "Any snapshot of it is at refs/supervisor/{name}. Free the name with `supervisor change rm {name}`."
            );
        }
        Ok(())
    }

    /// The target's tip, or for one of a run's several changes, its place in their stack.
    fn onto(&self, repo: &Repo, change: &Change, tip: &CommitId) -> Result<CommitId> {
        let was_seen_on_base = |snapshot: &Snapshot| {
            repo.diff(&change.base, snapshot.tree.clone()).is_ok_and(|diff| Some(diff.digest) == snapshot.digest)
        };
        match (&change.spec.kind, &change.phase) {
            (ChangeKind::Member, Phase::Working | Phase::Halted(Halt::Pending | Halt::Ready)) => {
                Ok(change.planning.queued_on.clone().unwrap_or(change.base.clone()))
            }
            // The user is asked about one diff, which must not shift as the stack grows.
            (ChangeKind::Member, Phase::Halted(Halt::Waiting(_)))
                if change.workspace.snapshot.iter().all(was_seen_on_base) =>
            {
                Ok(change.base.clone())
            }
            (ChangeKind::Member, _) => {
                let journal = self.journal()?;
                let siblings = journal.changes_of(&journal.locate(change.name().as_str())?.0)?;
                let stack = workflow::stack(siblings.iter().map(|it| (&it.name, it.stacked.as_ref())), tip);
                let own = stack.iter().find(|(name, _)| *name == change.name()).map(|(_, entry)| &entry.onto);
                Ok(own.or(stack.last().map(|(_, entry)| &entry.commit)).unwrap_or(tip).clone())
            }
            _ => Ok(tip.clone()),
        }
    }

    pub fn survey(&self, repo: &Repo, change: Change) -> Result<Survey> {
        if let ChangeKind::Audit(audit) = change.spec.kind.clone() {
            return self.survey_audited(repo, change, &audit);
        }
        let tip = repo.tip(&change.spec.target)?;
        let onto = self.onto(repo, &change, &tip)?;
        self.survey_at(repo, change, Footing { tip, onto })
    }

    pub fn survey_at(&self, repo: &Repo, change: Change, footing: Footing) -> Result<Survey> {
        if let ChangeKind::Adopted(adoption) = change.spec.kind.clone() {
            return self.survey_adopted(repo, change, &adoption, footing);
        }
        self.check_has_files(&change)?;
        let config = self.config_at(repo, &footing.tip, None)?;
        self.survey_on(repo, change, footing.onto, config, footing.tip)
    }

    fn survey_on(
        &self,
        repo: &Repo,
        mut change: Change,
        onto: CommitId,
        config: Config,
        tip: CommitId,
    ) -> Result<Survey> {
        let capture = if self.has_lost_worktree(&change)? {
            let (base, files) = repo.last_saved(&change)?;
            change.base = base;
            Capture { tree: repo.tree_of(&files)?, obstacles: Vec::new(), ignored: Vec::new() }
        } else {
            let unfinished = repo.unfinished_operation(&Worktree::of(&change))?;
            // A plan's changes stand on its stack, which is on no branch that the user could have taken in.
            if change.spec.kind != ChangeKind::Member && unfinished.is_empty() {
                repo.follow_head(&mut change, &tip)?;
            }
            let snapshot = repo.snapshot(&Worktree::of(&change));
            let mut capture = snapshot.cannot(format_args!("take a snapshot of {}", change.name()))?;
            capture.obstacles.extend(unfinished);
            capture
        };
        self.with_hooks(repo, survey_capture(repo, change, capture, onto, config, tip)?)
    }

    /// Adds the hooks that the user's own commit would have to pass.
    pub(super) fn with_hooks(&self, repo: &Repo, mut survey: Survey) -> Result<Survey> {
        let change = &survey.change;
        let mut hooks = Vec::from_iter(repo.hook(Hook::PRE_COMMIT)?);
        // A user who lands their own change is there to be told, and may give its message only then.
        let has_message = !change.spec.kind.is_by_hand() && change.open_stage().is_none();
        if let Some(hook) = repo.hook(Hook::COMMIT_MSG)?.filter(|_| has_message) {
            let branch = repo.local_name(&change.spec.target)?;
            let message = self.commit_message(repo, &survey, None)?;
            hooks.push(Hook { commit: Some(ProposedCommit { branch, message }), ..hook });
        }
        if let Some(checks) = &mut survey.config.policy.checks {
            checks.extend(hooks.into_iter().map(Hook::into_check));
        }
        Ok(survey)
    }

    /// For a change whose files do not matter yet, or a lead, which has none.
    pub fn survey_without_files(&self, repo: &Repo, change: Change) -> Result<Survey> {
        let tip = repo.tip(&change.spec.target)?;
        let candidate = Candidate::without_files(change.base.clone(), repo.tree_of(&change.base)?);
        Ok(Survey { config: with_criteria(self.config_at(repo, &tip, None)?, &change), change, candidate, tip })
    }

    /// `members` count only if `head` is a lead.
    pub fn series(&self, repo: &Repo, head: &Change, members: Vec<Change>) -> Result<Series> {
        check_not_audit(head)?;
        match head.spec.kind {
            ChangeKind::Member => Ok(Series::of_one(self.survey(repo, head.clone())?)),
            _ => self.series_at(repo, head, members, Footing::at(repo.tip(&head.spec.target)?)),
        }
    }

    pub fn series_at(&self, repo: &Repo, head: &Change, members: Vec<Change>, footing: Footing) -> Result<Series> {
        check_not_audit(head)?;
        if head.spec.kind != ChangeKind::Lead {
            return Ok(Series::of_one(self.survey_at(repo, head.clone(), footing)?));
        }
        let Footing { tip, onto } = footing;
        let config = self.config_at(repo, &tip, None)?;
        let mut top = onto.clone();
        let (built, unbuilt): (Vec<_>, Vec<_>) =
            workflow::landing_order(members, &tip).into_iter().partition(|change| change.workspace.has_worktree);
        let mut parts = Vec::new();
        for change in built {
            self.check_has_files(&change)?;
            let part = self.survey_on(repo, change, top.clone(), config.clone(), tip.clone())?;
            if let Some(diff) = &part.candidate.diff {
                top = repo.draft_commit(&diff.tree, &top, part.change.name().as_str())?;
            }
            parts.push(part);
        }
        let is_whole =
            unbuilt.is_empty() && !parts.is_empty() && parts.iter().all(|part| part.candidate.landable().is_some());
        let whole = is_whole.then(|| repo.diff(&onto, repo.tree_of(&top)?)).transpose()?;
        let unbuilt: Vec<_> = unbuilt.into_iter().map(|change| change.spec.name).collect();
        let decisions: Vec<_> = parts.iter().map(Survey::judge).collect();
        let decision = gate::judge_series(head, &decisions, &unbuilt, whole.as_ref(), config.policy.sandbox);
        Ok(Series { parts, decision, whole, tip })
    }

    fn look_at_series(&self, repo: &Repo, head: &Change) -> Result<Series> {
        let stream = (head.spec.kind == ChangeKind::Lead)
            .then(|| self.stream_as_git_says(&StreamId::new(head.name())))
            .transpose()?;
        self.series(repo, head, stream.iter().flat_map(Stream::members).cloned().collect())
    }

    /// What would land, or has. Stores nothing.
    pub fn patch(&self, change: Change, with_binary_data: bool) -> Result<Patch> {
        let change = self.as_git_says(change)?;
        let repo = self.repo()?.keeping_nothing()?;
        let ((from, to, digest), obstacles) = match change.landed().cloned() {
            Some(landing) => ((landing.onto, repo.tree_of(&landing.commit)?, Some(landing.digest)), Vec::new()),
            None if change.spec.kind == ChangeKind::Lead => {
                let Series { parts, whole, tip, .. } = self.look_at_series(&repo, &change)?;
                let last =
                    parts.iter().rev().find_map(|part| part.candidate.diff.as_ref()).map(|diff| diff.tree.clone());
                let to = last.map_or_else(|| repo.tree_of(&tip), Ok)?;
                (
                    (tip, to, whole.map(|diff| diff.digest)),
                    parts.into_iter().flat_map(|part| part.candidate.obstacles).collect(),
                )
            }
            None => {
                let Survey { change, candidate: Candidate { onto, snapshot, diff, obstacles, .. }, .. } =
                    self.survey(&repo, change)?;
                // With a conflict there is no candidate, but the work against its own base is still worth reading.
                (diff.map_or((change.base, snapshot, None), |diff| (onto, diff.tree, Some(diff.digest))), obstacles)
            }
        };
        Ok(Patch { files: repo.patch(&from, &to, with_binary_data)?, digest, obstacles })
    }

    /// The gate's answer for a change or a run as it is now. Runs nothing and stores nothing.
    pub fn judge(&self, change: Change) -> Result<GateDecision> {
        let change = self.as_git_says(change)?;
        let repo = self.repo()?.keeping_nothing()?;
        match change.landed() {
            Some(landing) => Ok(gate::judge_landed(&change, landing)),
            None if !change.workspace.has_worktree
                && matches!(change.spec.kind, ChangeKind::Only | ChangeKind::Member) =>
            {
                let mut decision = self.survey_without_files(&repo, change)?.judge();
                for reason in decision.reasons.iter_mut().filter(|reason| reason.code == Code::EmptyDiff) {
                    reason.message = "it has not started yet".to_owned();
                }
                Ok(decision)
            }
            None => Ok(self.look_at_series(&repo, &change)?.decision),
        }
    }
}

fn check_not_audit(change: &Change) -> Result<()> {
    let name = change.name();
    if change.spec.kind.audit().is_some() {
        refuse!(
            "{name} is an audit, which only reviews",
            "Put a branch under the gate with `supervisor change adopt`."
        );
    }
    Ok(())
}

pub(super) fn survey_capture(
    repo: &Repo,
    change: Change,
    capture: Capture,
    onto: CommitId,
    config: Config,
    tip: CommitId,
) -> Result<Survey> {
    // Reading them makes their keys known to the search for credentials.
    Included::read(repo, &config.policy)?;
    let mut candidate = repo.candidate(&change, capture, onto)?;
    let mut config = with_criteria(config, &change);
    if change.evidence.checks.iter().any(|result| result.refs.is_some()) {
        config.policy.refs = Some(repo.shown_refs(&change.spec.target, &tip, &candidate.onto)?.id());
    }
    if let Some(diff) = candidate.landable() {
        let test_files = config.test_files()?;
        let sources = diff.paths.iter().filter(|path| test_files.is_source(path)).cloned().collect();
        candidate.trial_trees = repo.trial_trees(&candidate.onto, diff, &test_files)?;
        candidate.sources = sources;
    }
    Ok(Survey { candidate, config, change, tip })
}

/// A change's criteria add to the project's checks, and never stand in for them. Only what the user agreed to does.
fn with_criteria(mut config: Config, change: &Change) -> Config {
    let policy = &mut config.policy;
    if let (Some(commands), None) = (&change.inbox.commands, &policy.checks) {
        policy.adopt(commands);
    }
    if let Some(checks) = &mut policy.checks {
        checks.extend(criteria_checks(&change.spec.criteria).map(|(check, _)| check));
    }
    config
}
