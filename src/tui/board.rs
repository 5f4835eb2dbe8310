//! Keeps the list of changes current. A worktree is looked at again only when something suggests that it differs.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::news::News;
use super::row::Row;
use crate::gate::GateDecision;
use crate::model::{ChangeName, ChangeState, ChangeSummary, CommitId, Part, RunSummary, StreamId};
use crate::os::{FileWatcher, WatchId};
use crate::project::Project;
use crate::view::Overview;
use crate::{Problem, Result};

const TICK: Duration = Duration::from_millis(200);
/// Between looks at one worktree that keeps changing.
const REST: Duration = Duration::from_millis(700);

pub fn watch_in_background(project: Project, shows_all: bool, news: Sender<News>) {
    std::thread::spawn(move || {
        let mut board = Board {
            project,
            shows_all,
            notifier: FileWatcher::new(),
            seen: None,
            changes: Vec::new(),
            older: 0,
            runs: HashMap::new(),
            looks: HashMap::new(),
            tips: None,
        };
        let mut shown = None;
        let mut older = 0;
        loop {
            let rows = board.refresh();
            let is_sound = rows.is_ok();
            if std::mem::replace(&mut older, board.older) != older {
                let _ = news.send(News::Older(older));
            }
            if shown.as_ref() != Some(&rows) && news.send(News::Rows(shown.insert(rows).clone())).is_err() {
                return;
            }
            std::thread::sleep(if is_sound && board.next_due().is_some() { Duration::ZERO } else { TICK });
        }
    });
}

struct Board {
    project: Project,
    shows_all: bool,
    notifier: FileWatcher,
    /// The journal's head and the daemon, as of `changes`.
    seen: Option<(i64, Option<i32>)>,
    changes: Vec<ChangeSummary>,
    older: usize,
    runs: HashMap<StreamId, RunSummary>,
    looks: HashMap<ChangeName, Look>,
    tips: Option<(Instant, Surroundings)>,
}

/// What every decision of the gate's depends on, apart from the change itself.
#[derive(PartialEq)]
struct Surroundings {
    tips: HashMap<String, Option<CommitId>>,
    config_files: Vec<Option<std::time::SystemTime>>,
}

/// Absent when not all could be watched, so that looking again is the only way.
type Watches = Option<HashSet<WatchId>>;

#[derive(Default)]
struct Look {
    decision: Option<Result<GateDecision, Problem>>,
    rests_until: Option<Instant>,
    is_current: bool,
    is_for_publishing: bool,
    watches: HashSet<WatchId>,
}

impl Board {
    fn refresh(&mut self) -> Result<Vec<Row>> {
        let is_first = self.seen.is_none();
        self.read_journal()?;
        self.read_surroundings()?;
        let touched = self.notifier.changes(Duration::ZERO);
        for look in self.looks.values_mut() {
            look.is_current &= look.watches.is_disjoint(&touched) && !touched.contains(&FileWatcher::EVERYTHING);
        }
        // The list itself is shown first, and then filled in.
        let started = Instant::now();
        while let Some(name) = self.next_due().filter(|_| !is_first && started.elapsed() < TICK) {
            self.look_at(name);
        }
        let decision = |name: &ChangeName| self.looks.get(name).and_then(|look| look.decision.clone());
        let row = |change: &ChangeSummary| {
            let run = change.run.as_ref().and_then(|id| self.runs.get(id));
            let is_for_publishing = self.looks.get(&change.name).is_some_and(|look| look.is_for_publishing);
            Row { is_for_publishing, ..Row::new(change, run, decision(&change.name)) }.among(&self.changes)
        };
        Ok(self.changes.iter().map(row).collect())
    }

    fn read_journal(&mut self) -> Result<()> {
        let seen = Some((self.project.journal()?.head()?, self.project.daemon().pid()));
        if seen == self.seen {
            return Ok(());
        }
        let Overview { leads, changes, runs, older, .. } = Overview::of(&self.project, self.shows_all)?;
        self.older = older;
        self.runs = runs.into_iter().map(|run| (run.id.clone(), run)).collect();
        let before = std::mem::replace(&mut self.changes, [leads, changes].concat());
        let mut looks = std::mem::take(&mut self.looks);
        for change in self.changes.iter().filter(|change| !change.state.has_landed()) {
            let mut look = looks.remove(&change.name).unwrap_or_default();
            // What it costs has no bearing on the gate.
            let is_same = |old: &ChangeSummary| {
                old.name == change.name && *change == ChangeSummary { cost: change.cost, ..old.clone() }
            };
            if !before.iter().any(is_same) {
                look.is_current = false;
                look.rests_until = None;
            }
            self.looks.insert(change.name.clone(), look);
        }
        for id in looks.into_values().flat_map(|look| look.watches) {
            self.notifier.forget(id);
        }
        self.seen = seen;
        Ok(())
    }

    fn read_surroundings(&mut self) -> Result<()> {
        if self.tips.as_ref().is_some_and(|(at, _)| at.elapsed() < REST) {
            return Ok(());
        }
        let repo = self.project.repo()?;
        let open = self.changes.iter().filter(|it| !it.state.has_landed());
        let adopted = open.clone().filter_map(|it| it.adoption.as_ref()?.branch.as_ref());
        let targets: HashSet<_> = open.map(|it| &it.target).chain(adopted).collect();
        let now = Surroundings {
            tips: targets.into_iter().map(|target| (target.clone(), repo.find_target(target).ok().flatten())).collect(),
            config_files: self
                .project
                .config_files()
                .iter()
                .map(|path| path.metadata().and_then(|it| it.modified()).ok())
                .collect(),
        };
        if self.tips.as_ref().is_some_and(|(_, before)| *before != now) {
            self.project.env.forget_recent_answers();
            for look in self.looks.values_mut() {
                look.is_current = false;
            }
        }
        self.tips = Some((Instant::now(), now));
        Ok(())
    }

    /// Idle changes go first: theirs is the evidence that the user may be about to rely on.
    fn next_due(&self) -> Option<ChangeName> {
        let is_due = |look: &&Look| !look.is_current && look.rests_until.is_none_or(|at| at <= Instant::now());
        let due = self.changes.iter().filter_map(|change| Some((change, self.looks.get(&change.name).filter(is_due)?)));
        due.min_by_key(|(change, look)| (change.state.is_working(), look.rests_until))
            .map(|(change, _)| change.name.clone())
    }

    fn look_at(&mut self, name: ChangeName) {
        let started = Instant::now();
        let Some(summary) = self.changes.iter().find(|change| change.name == name) else { return };
        let (decision, watches) = self.judge(summary).unwrap_or_else(|problem| (Some(Err(problem)), None));
        // An agent at work in a large tree would otherwise keep a core busy with looking.
        let rest = if summary.state.is_working() { REST.max(10 * started.elapsed()) } else { REST };
        // What holds for a run follows from what holds for its changes.
        let lead = summary.run.as_ref().filter(|_| summary.part == Part::Member).map(ChangeName::new);
        if let Some(look) = lead.and_then(|lead| self.looks.get_mut(&lead)) {
            look.is_current = false;
        }

        let is_for_publishing = self.project.is_for_publishing(&summary.target);
        let look = self.looks.entry(name).or_default();
        look.is_for_publishing = is_for_publishing;
        // An edit in a directory that was not yet watched would have been missed, so that takes one more look.
        look.is_current = watches.as_ref().is_some_and(|watches| watches.is_subset(&look.watches));
        look.watches.extend(watches.into_iter().flatten());
        look.decision = decision;
        look.rests_until = Some(Instant::now() + rest);
    }

    /// The gate's answer, if there is anything to judge yet, and what to watch for it to change.
    fn judge(&self, summary: &ChangeSummary) -> Result<(Option<Result<GateDecision>>, Watches)> {
        let journal = self.project.journal()?;
        let change = journal.change_in(&journal.resolve(summary.name.as_str())?.0, &summary.name)?;
        if !change.workspace.has_worktree && (change.spec.kind.adoption().is_none() || change.landed().is_some()) {
            let is_whole_run =
                summary.part == Part::Lead && matches!(summary.state, ChangeState::Accepted | ChangeState::Published);
            return Ok((is_whole_run.then(|| self.project.judge(change)), Some(HashSet::new())));
        }
        let survey = self.project.survey(&self.project.repo()?.keeping_nothing()?, change)?;
        Ok((Some(Ok(survey.judge())), self.watch(&survey.change.spec.files(), &survey.candidate.ignored)))
    }

    fn watch(&self, worktree: &Path, ignored: &[String]) -> Watches {
        let ignored: HashSet<_> = ignored.iter().map(|path| worktree.join(path)).collect();
        let matters = |it: &walkdir::DirEntry| {
            it.file_type().is_dir() && it.file_name() != ".git" && !ignored.contains(it.path())
        };
        let dirs = walkdir::WalkDir::new(worktree).into_iter().filter_entry(matters).flatten();
        dirs.map(|dir| self.notifier.watch(dir.path())).collect()
    }
}
