//! Turning an order into a change, or into the lead of a run.

use std::path::PathBuf;
use std::sync::Arc;

use super::checker::Checker;
use super::desk::Desk;
use super::scratch::Scratch;
use super::{Books, Caller, Engine, Order, order};
use crate::model::*;
use crate::project::Project;
use crate::repo::Worktree;
use crate::workflow::{self, Step, planning};
use crate::{Result, refuse, text};

impl Engine {
    /// Makes the change, and starts its run if it has one.
    pub fn open(self: &Arc<Self>, caller: &Caller, order: Order) -> Result<(StreamId, ChangeSummary)> {
        let project = &caller.project;
        project.make_state_dir()?;
        let config = project.config(&order.target)?;
        if order.run.is_some() {
            project.sandbox(&config)?.probe(Scratch::new(project)?.dir())?;
        }
        if let Some(plan) = &order.plan {
            let (tip, name) = (&order.base, &ChangeName::new("+plan"));
            let checker = Checker { engine: self, project, config: &config, tip, name, stop: &caller.stop };
            order::refuse_plan(checker.idle_criteria(plan)?)?;
        }
        if caller.stop.is_requested() {
            refuse!("the command was called off", "Nothing has been started.");
        }
        order.seed.iter().try_for_each(|_| project.flush())?;
        let desk = self.enter(project, order)?;
        let change = desk.change()?;
        match desk.run()? {
            _ if change.spec.part == Part::Alone => {
                desk.make_worktree().or_else(|problem| desk.discard(&change).and(Err(problem)))?
            }
            // So that the caller can be told of the plan's changes.
            Some(run) if workflow::next_for_lead(&run, &change, &config.policy) == Some(Step::OpenPlan) => {
                desk.open_plan(&run, &config.policy)?
            }
            _ => {}
        }
        let (id, change) = (desk.claim.stream.clone(), desk.change()?);
        let summary = self.books().stream(&id)?.change_summary(&change);
        if !change.spec.by_hand {
            desk.drive_in_background()?;
        }
        Ok((id, summary))
    }

    /// Gives the change its name and its place, in the journal only.
    fn enter(self: &Arc<Self>, project: &Project, order: Order) -> Result<Desk> {
        let mut books = self.books();
        books.check_open()?;
        let planned = order.plan.iter().flat_map(|plan| &plan.changes).map(|change| &change.name);
        order.name.iter().chain(planned).try_for_each(|name| books.check_free(name))?;
        order.store_blobs(project)?;
        let Order { name, task, owns, target, base, seed, mut run, plan, notices, inheritance, .. } = order;
        let id = StreamId::new(books.journal.next_id(if run.is_some() { "r" } else { "h" })?);
        let route = run
            .iter()
            .filter(|_| plan.is_none())
            .flat_map(|run| run.routes[&run.route].iter().filter_map(|name| run.role(name)));
        let steps: Vec<_> = route.collect();
        let is_lead =
            inheritance.as_ref().map_or(run.is_some() && !planning::writes(&steps), |it| it.spec.part == Part::Lead);
        let name = match name.or(inheritance.as_ref().map(|it| it.free_name(|name| books.is_free(name)))) {
            _ if is_lead => ChangeName::new(&id),
            Some(name) => name,
            None => ChangeName::new(text::first_free(ChangeName::for_task(&task).as_str(), |it| {
                books.is_free(&ChangeName::new(it))
            })),
        };
        let (worktree, private) = books.place_for(project, &name);
        let mut spec = ChangeSpec {
            task,
            owns,
            seed,
            root: project.root.clone(),
            worktree,
            private,
            by_hand: run.is_none(),
            part: if is_lead { Part::Lead } else { Part::Alone },
            ..ChangeSpec::new(name.clone(), target, base)
        };
        spec.seed.iter().try_for_each(|seed| project.repo()?.keep(&name, "start", seed, &spec.base))?;
        spec.follow(&steps);
        if let Some(inherited) = &inheritance {
            let ChangeSpec { name, base, seed, root, worktree, private, .. } = spec;
            spec = ChangeSpec { name, base, seed, root, worktree, private, ..inherited.spec.clone() };
        }
        let inherited = inheritance.map(|it| it.into_events(&books.journal)).transpose()?.into_iter().flatten();
        let notices = notices.into_iter().map(|text| Event::Notice { text });
        let own = [Event::ChangeOpened(Box::new(spec))]
            .into_iter()
            .chain(inherited)
            .chain(notices)
            .chain(plan.map(Event::PlanAccepted));
        let events = run
            .take()
            .map(|run| (None, Event::RunStarted(run)))
            .into_iter()
            .chain(own.map(|it| (Some(name.clone()), it)));
        self.append(&mut books, &id, events.collect())?;
        self.claim_free(&mut books, project, id, &name)
    }
}

impl Books {
    pub(super) fn is_free(&self, name: &ChangeName) -> bool {
        !self.claims.contains_key(name) && matches!(self.journal.stream_of(name), Ok(None))
    }

    pub(super) fn check_free(&self, name: &ChangeName) -> Result<()> {
        if !self.is_free(name) {
            refuse!(
                "there is already a change called `{name}`",
                "Choose another name, or free this one with `supervisor change rm {name}`."
            );
        }
        Ok(())
    }

    /// A worktree and a private directory that no change has, or has left behind.
    pub(super) fn place_for(&self, project: &Project, name: &ChangeName) -> (PathBuf, PathBuf) {
        let [worktrees, private] = ["worktrees", "private"].map(|dir| project.state_dir().join(dir));
        // No name has this mark, so a numbered place cannot be another change's.
        let slots = (1..).map(|number| if number == 1 { name.to_string() } else { format!("{name}+{number}") });
        let mut places = slots.map(|slot| (worktrees.join(&slot), private.join(&slot)));
        places.find(|(worktree, private)| !worktree.exists() && !private.exists()).unwrap_or_default()
    }
}

impl Desk {
    /// Clears away any half-made one first.
    pub fn make_worktree(&self) -> Result<()> {
        let (repo, change) = (self.project.repo()?, self.change()?);
        let (worktree, seed) = (Worktree::of(&change), change.spec.seed.as_ref());
        // Git fails when it lists the worktrees while another is half registered.
        let alone = super::lock(&self.engine.worktrees);
        if worktree.private.exists() || worktree.dir.exists() {
            repo.remove_worktree(&worktree)?;
        }
        repo.add_worktree(&worktree, seed)?;
        drop(alone);
        // What the user brought along is theirs to bring, whatever the builder may touch.
        let mut brought = change
            .uncommitted()
            .map(|seed| repo.diff(&change.base, repo.tree_of(seed)?))
            .transpose()?
            .map_or(Vec::new(), |it| it.paths);
        brought.retain(|path| change.limit_on(path, &change.spec.writes).is_some());
        let paths = Globs::try_from(brought.iter().map(|path| globset::escape(path)).collect::<Vec<_>>())?;
        let granted = (!brought.is_empty()).then_some(Event::PathsGranted { paths });
        self.record_all(granted.into_iter().chain([Event::WorktreeMade]).collect())
    }
}
