//! Syncing and removing changes, without ever losing what is in them.

use std::sync::Arc;

use super::Engine;
use super::desk::Desk;
use crate::model::*;
use crate::process::{Exit, Io, Job, Room, Watch};
use crate::project::{Project, Survey};
use crate::repo::{Repo, Worktree};
use crate::{Problem, Result, refuse, text};

impl Engine {
    pub fn sync(self: &Arc<Self>, project: &Project, name: &str) -> Result<Sync> {
        let desk = self.insist(project, name, |change| change.phase != Phase::Working)?;
        super::user::check_open(&desk.change()?)?;
        project.check_worktree(&desk.change()?)?;
        desk.sync()
    }

    /// Removes a change, and says whether a snapshot of it is kept.
    pub fn remove(self: &Arc<Self>, project: &Project, name: &str, force: bool) -> Result<bool> {
        let desk = self.insist(project, name, |change| change.phase != Phase::Working)?;
        if desk.change()?.spec.part == Part::Lead && !desk.members()?.is_empty() {
            refuse!("{name} is a run that still has changes", "Remove each of them by its name first.");
        }
        let unkept = text::listed(desk.keep_everything()?);
        if !unkept.is_empty() && !force {
            refuse!(
                "removing {name} would lose what no snapshot holds: {unkept}",
                "Move out what you need, then run `supervisor change rm {name} --force`."
            );
        }
        let change = desk.change()?;
        desk.discard(&change).map(|()| change.snapshot.is_some())
    }
}

impl Desk {
    /// Moves the base to the target's tip, and writes the merge into the worktree.
    pub fn sync(&self) -> Result<Sync> {
        self.pause_terminal();
        let Survey { change, candidate, .. } = &self.survey()?;
        if let Some(Reason { message, .. }) = candidate.obstacles.iter().find(|reason| reason.code != Code::Conflict) {
            refuse!("cannot merge into a worktree that cannot be saved: {message}", "Mend that and try again.");
        }
        let (repo, worktree) = (self.project.repo()?, Worktree::of(change));
        let sync = repo.merge_for_repair(change, &candidate.snapshot, &candidate.onto)?;
        if sync.onto == change.base {
            return Ok(sync);
        }
        if change.spec.by_hand {
            repo.check_room_for(&worktree, &sync)?;
        }
        repo.keep_hand_work(&worktree)?;
        if let Err(problem) = self.keep_builder_commits(&worktree).map_err(|it| self.project.blame_disk(it)) {
            if problem.is_lack_of_space() {
                return Err(problem);
            }
            std::fs::rename(worktree.room().part(Room::GIT), worktree.place_aside("builder")?)?;
        }
        self.record(Event::SyncStarted(sync.clone()))?;
        repo.apply_sync(worktree, &sync)?;
        self.record(Event::Synced)?;
        self.save().map(|_| sync)
    }

    /// Puts all that it can of the worktree under refs, and names the rest.
    fn keep_everything(&self) -> Result<Vec<String>> {
        let change = self.change()?;
        let worktree = Worktree::of(&change);
        if !change.has_worktree {
            return Ok(Vec::new());
        }
        self.engine.close_terminal(&self.name);
        let mut unkept = Vec::new();
        match worktree.dir.exists().then(|| self.save()) {
            Some(Ok(capture)) => unkept.extend(worktree.beyond(capture)),
            Some(Err(problem)) => unkept.push(format!("its latest edits ({})", text::inline(&problem.cause))),
            None => {}
        }
        if let Err(problem) = self.project.repo()?.keep_hand_work(&worktree).and(self.keep_builder_commits(&worktree)) {
            unkept.push(format!("commits made in it ({})", text::inline(&problem.cause)));
        }
        let aside = std::fs::read_dir(worktree.aside_dir()).into_iter().flatten().flatten();
        unkept.extend(aside.map(|entry| format!("the git directory in {}", entry.path().display())));
        Ok(unkept)
    }

    /// Git reads the builder's own directory inside a sandbox, and hands us a pack.
    fn keep_builder_commits(&self, worktree: &Worktree) -> Result<()> {
        let room = worktree.room();
        if !Repo::has_private_objects(&room) {
            return Ok(());
        }
        let config = self.project.config_at(&self.project.repo()?, &worktree.base, None)?;
        let sandbox = self.project.sandbox(&config)?;
        let mut job = Job::shell(Repo::EXPORT_SCRIPT, Io::Captured);
        job.args.extend(["export".into(), worktree.base.as_str().into()]);
        job.vars.insert("GIT_DIR".to_owned(), sandbox.inside(&room, Room::GIT).to_string_lossy().into_owned());
        let watch = Watch { timeout: std::time::Duration::from_secs(120), silence: None, stop: self.stop() };
        match sandbox.run(&room, job, watch, |_| Ok(std::ops::ControlFlow::Continue(())))? {
            Exit::Code(0) => self.project.repo()?.import_private_commits(&room, &self.name, &worktree.base),
            exit => Err(Problem::unforeseen(format_args!("git {exit}"))),
        }
    }

    /// Frees the worktree if it holds nothing but what has landed. Says whether it did.
    pub fn free_if_unchanged(&self, landed: &TreeId) -> Result<bool> {
        let (unkept, change) = (self.keep_everything()?, self.change()?);
        let is_unchanged = unkept.is_empty() && change.snapshot.as_ref().is_some_and(|it| it.tree == *landed);
        if is_unchanged {
            self.record(Event::WorktreeFreed)?;
            self.project.repo()?.remove_worktree(&Worktree::of(&change))?;
        }
        Ok(is_unchanged)
    }

    pub fn discard(&self, change: &Change) -> Result<()> {
        self.record(Event::ChangeRemoved)?;
        self.project.repo()?.remove_worktree(&Worktree::of(change))
    }
}
