//! Syncing and removing changes, without ever losing what is in them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::checks::Scratch;
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::Survey;
use crate::repo::{Repo, Worktree};
use crate::sandbox::{Exit, Io, Job, SandboxDirs, Watch};
use crate::{Problem, Result, refuse, text};

#[derive(Serialize, Deserialize)]
pub struct Removal {
    pub has_snapshot: bool,
    pub notices: Vec<String>,
}

#[derive(PartialEq)]
pub enum Freeing {
    Kept,
    /// With a notice, if ignored files were taken out first.
    Freed(Option<String>),
}

impl Freeing {
    pub fn into_notice(self) -> Option<String> {
        match self {
            Self::Kept => None,
            Self::Freed(notice) => notice,
        }
    }
}

/// What a worktree holds that no ref does.
#[derive(Default)]
struct Unkept {
    /// In words. It would be lost.
    work: Vec<String>,
    /// An agent's ignored paths, which can be moved out.
    ignored: Vec<String>,
}

impl Engine {
    pub fn sync(self: &Arc<Self>, caller: &Caller, name: &str, target: Option<String>) -> Result<Sync> {
        let project = &caller.project;
        self.follow_git(caller, name)?;
        let claimed = self.claim_or_refuse(caller, name, |change| change.phase != Phase::Working)?;
        crate::engine::commands::guards::check_open(&claimed.change()?)?;
        claimed.restore_worktree()?;
        project.check_worktree(&claimed.change()?)?;
        if target.is_some() {
            claimed.retarget(&project.target(target)?)?;
        }
        claimed.sync()
    }

    pub fn remove(self: &Arc<Self>, caller: &Caller, name: &str, force: bool) -> Result<Removal> {
        let claimed = self.claim_or_refuse(caller, name, |change| change.phase != Phase::Working)?;
        if claimed.change()?.spec.kind == ChangeKind::Lead && !claimed.members()?.is_empty() {
            refuse!("{name} is a run that still has changes", "Remove each of them by its name first.");
        }
        let Unkept { work, ignored } = claimed.keep_everything()?;
        let unkept = text::listed(work);
        if !unkept.is_empty() && !force {
            refuse!(
                "removing {name} would lose what no snapshot holds: {unkept}",
                "Move out what you need, then run `supervisor change rm {name} --force`."
            );
        }
        // Saving it can take long enough for the user to think again.
        if caller.stop.is_requested() {
            return Err(Problem::stopped("the removal"));
        }
        let change = claimed.change()?;
        let notices = Vec::from_iter(claimed.rescue(&ignored)?);
        claimed.discard(&change).map_err(|problem| {
            Problem::new(
                problem.cause,
                format!("Mend that, then run `supervisor change rm {name}` again. Its snapshot is kept."),
            )
        })?;
        Ok(Removal { has_snapshot: change.workspace.snapshot.is_some(), notices })
    }
}

impl ClaimedChange {
    /// Moves the base to the target's tip, and writes the merge into the worktree.
    pub fn sync(&self) -> Result<Sync> {
        self.engine.terminals.pause(&self.name);
        self.sync_to(&self.survey()?)
    }

    /// As [`Self::sync`], to the commit that `survey` is on.
    pub fn sync_to(&self, Survey { change, candidate, .. }: &Survey) -> Result<Sync> {
        if let Some(Reason { message, .. }) = candidate.obstacles.iter().find(|reason| reason.code != Code::Conflict) {
            refuse!("cannot merge into a worktree that cannot be saved: {message}", "Mend that and try again.");
        }
        let repo = self.project.repo()?;
        let sync = repo.merge_for_repair(change, &candidate.snapshot, &candidate.onto)?;
        if sync.onto == change.base && change.workspace.dropped.is_empty() {
            return Ok(sync);
        }
        self.write_merge(change, &sync, Vec::new()).map(|()| sync)
    }

    /// Events that `go_with` it are recorded with its start, since from then on it is always completed.
    pub fn write_merge(&self, change: &Change, sync: &Sync, go_with: Vec<(Option<ChangeName>, Event)>) -> Result<()> {
        let repo = self.project.repo()?;
        let worktree = Worktree::of(change);
        if change.spec.kind.is_by_hand() {
            repo.check_room_for(&worktree, sync)?;
        } else {
            self.rescue(&repo.in_the_way_of(&worktree, sync)?)?;
        }
        self.keep_commits(change, &sync.onto)?;
        let start = Event::SyncStarted(sync.clone());
        self.flush_for([&start])?;
        let events = [(Some(self.name.clone()), start)].into_iter().chain(go_with).collect();
        self.engine.store.lock().append(&self.claim.stream, events)?;
        repo.apply_sync(worktree, sync)?;
        self.record(Event::Synced)?;
        self.save().map(drop)
    }

    /// Keeps the commits that were made in the worktree, before its HEAD is moved to `onto`.
    pub fn keep_commits(&self, change: &Change, onto: &CommitId) -> Result<()> {
        self.keep_hand_work(change, onto)?;
        let worktree = Worktree::of(change);
        if let Err(problem) = self.keep_builder_commits(change).map_err(|it| self.project.blame_disk(it)) {
            if problem.is_lack_of_space() || self.stop().is_requested() {
                return Err(problem);
            }
            std::fs::rename(worktree.dirs().part(SandboxDirs::GIT), worktree.place_aside("builder")?)?;
        }
        Ok(())
    }

    pub fn keep_hand_work(&self, change: &Change, onto: &CommitId) -> Result<()> {
        let repo = self.project.repo()?;
        repo.keep_hand_work(&Worktree::of(change))?;
        let messages = if change.spec.kind.is_by_hand() && change.workspace.has_worktree {
            repo.hand_written_messages(change, onto)?
        } else {
            Vec::new()
        };
        if messages == change.workspace.commit_messages {
            Ok(())
        } else {
            self.record(Event::CommitMessagesKept { messages })
        }
    }

    /// Moves out those of the `ignored` paths that may be someone's work. Says so if it did.
    pub fn rescue(&self, ignored: &[String]) -> Result<Option<String>> {
        let notice = Worktree::of(&self.change()?).rescue(ignored)?;
        if let Some(text) = notice.clone() {
            self.record(Event::Notice { text })?;
        }
        Ok(notice)
    }

    /// Puts all that it can of the worktree under refs.
    fn keep_everything(&self) -> Result<Unkept> {
        let change = self.change()?;
        let worktree = Worktree::of(&change);
        let mut unkept = Unkept::default();
        if !change.workspace.has_worktree {
            return Ok(unkept);
        }
        self.engine.terminals.close(&self.name);
        let repo = self.project.repo()?;
        match worktree.is_whole().then(|| self.save()) {
            Some(Ok(capture)) => {
                if !worktree.by_hand {
                    unkept.ignored.clone_from(&capture.ignored);
                }
                if let Some(snapshot) =
                    self.change()?.workspace.snapshot.filter(|it| it.tree == capture.tree && change.landed().is_none())
                {
                    let redacted = repo.diff(&snapshot.commit, snapshot.tree)?.paths;
                    unkept.work.extend(redacted.iter().map(|path| format!("the credential in {path}")));
                }
                unkept.work.extend(worktree.beyond(capture));
            }
            Some(Err(problem)) => unkept.work.push(format!("its latest edits ({})", text::inline(&problem.cause))),
            None => {}
        }
        if let Err(problem) =
            repo.keep_hand_work(&Worktree::of(&self.change()?)).and(self.keep_builder_commits(&change))
        {
            unkept.work.push(format!("commits made in it ({})", text::inline(&problem.cause)));
        }
        let aside = std::fs::read_dir(worktree.aside_dir()).into_iter().flatten().flatten();
        unkept.work.extend(aside.map(|entry| format!("the git directory in {}", entry.path().display())));
        Ok(unkept)
    }

    /// Git reads the builder's own directory inside a sandbox, and hands us a pack.
    fn keep_builder_commits(&self, change: &Change) -> Result<()> {
        let worktree = Worktree::of(change);
        if !Repo::has_private_objects(&worktree.dirs()) {
            return Ok(());
        }
        // It needs none of the files, which may be gone.
        let scratch = Scratch::new(&self.project)?;
        let dirs = SandboxDirs { work: scratch.dir().to_owned(), ..worktree.dirs() };
        let config = self.project.config_at(&self.project.repo()?, &worktree.base, None)?;
        let sandbox = self.project.sandbox(&config)?;
        let tip = self.project.repo()?.tip(&change.spec.target).unwrap_or(change.base.clone());
        let view = self.project.object_view(&config, &change.spec.target, &tip, &dirs, self.stop())?;
        let mut job = Job { objects: view.dir(), ..Job::shell(Repo::EXPORT_SCRIPT, Io::Captured) };
        let shown_refs = sandbox.inside(&dirs, SandboxDirs::FILES).join(Repo::SHOWN_REFS);
        job.args.extend(["export".into(), worktree.base.as_str().into(), shown_refs.into()]);
        job.vars.insert("GIT_DIR".to_owned(), sandbox.inside(&dirs, SandboxDirs::GIT).to_string_lossy().into_owned());
        let watch = Watch { timeout: std::time::Duration::from_secs(120), silence: None, stop: self.stop() };
        match sandbox.run(&dirs, job, watch, |_| Ok(std::ops::ControlFlow::Continue(())))? {
            Exit::Code(0) => self.project.repo()?.import_private_commits(&dirs, &self.name, &worktree.base),
            exit => Err(Problem::unforeseen(format_args!("git {exit}"))),
        }
    }

    /// Frees the worktree if it holds nothing but what has landed.
    pub fn free_if_unchanged(&self, landed: &TreeId) -> Result<Freeing> {
        let Unkept { work, ignored } = self.keep_everything()?;
        let change = self.change()?;
        if !work.is_empty() || change.workspace.snapshot.as_ref().is_none_or(|it| it.tree != *landed) {
            return Ok(Freeing::Kept);
        }
        let notice = self.rescue(&ignored)?;
        self.record(Event::WorktreeFreed)?;
        self.project.repo()?.remove_worktree(&Worktree::of(&change))?;
        Ok(Freeing::Freed(notice))
    }

    /// The change is forgotten last, so that a removal that fails can be repeated.
    pub fn discard(&self, change: &Change) -> Result<()> {
        let worktree = Worktree::of(change);
        if change.workspace.has_worktree {
            worktree.mark_partial()?;
            // What it held must be under refs for good.
            self.project.flush()?;
        }
        self.project.repo()?.remove_worktree(&worktree)?;
        self.record(Event::ChangeRemoved)
    }
}
