//! Turning an order into a change, or into the lead of a run.

use std::sync::Arc;

use crate::checks::{Scratch, Target};
use crate::engine::claimed::ClaimedChange;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::Project;
use crate::repo::Worktree;
use crate::request::{self, ChangeRequest};
use crate::workflow::{self, Step, planning};
use crate::{Result, refuse, text};

impl Engine {
    /// Makes the change, and starts its run if it has one.
    pub fn open(self: &Arc<Self>, caller: &Caller, order: ChangeRequest) -> Result<(StreamId, ChangeSummary)> {
        let project = &caller.project;
        project.make_state_dir()?;
        let config = project.config(&order.target)?;
        if order.run.is_some() {
            project.sandbox(&config)?.probe(Scratch::new(project)?.dir())?;
        }
        if let Some(plan) = &order.plan {
            let runner = self.check_runner(Target::new(project, &config, &order.target, &order.base, &caller.stop));
            // The user may know that a change of theirs brings the program that a criterion calls.
            let idle = runner.useless_criteria(&plan.with_only_new_criteria())?.into_iter().filter(|it| it.has_started);
            request::refuse_plan(idle.map(|criterion| criterion.to_string()).collect())?;
        }
        if caller.stop.is_requested() {
            refuse!("the command was called off", "Nothing has been started.");
        }
        if order.seed.is_some() {
            project.flush()?;
        }
        let claimed = self.enter(project, order)?;
        let change = claimed.change()?;
        match claimed.run()? {
            _ if matches!(change.spec.kind, ChangeKind::Hand | ChangeKind::Agent) => {
                claimed.make_worktree().or_else(|problem| claimed.discard(&change).and(Err(problem)))?
            }
            // So that the caller can be told of the plan's changes.
            Some(run) if workflow::next_for_lead(&run, &change, &config.policy) == Step::OpenPlan => {
                claimed.open_plan(&run, &config.policy)?
            }
            _ => {}
        }
        let id = claimed.claim.stream.clone();
        let change = claimed.change()?;
        let summary = self.store.lock().stream(&id)?.change_summary(&change);
        if !change.spec.kind.is_by_hand() {
            claimed.drive_in_background()?;
        }
        Ok((id, summary))
    }

    /// Gives the change its name and its place, in the journal only.
    fn enter(self: &Arc<Self>, project: &Project, order: ChangeRequest) -> Result<ClaimedChange> {
        let mut store = self.store.lock();
        store.check_open()?;
        let planned = order.plan.iter().flat_map(|plan| &plan.changes).map(|change| &change.name);
        for name in order.name.iter().chain(planned) {
            store.check_free(name)?;
        }
        order.store_blobs(project)?;
        let ChangeRequest { name, task, owns, target, base, seed, mut run, plan, notices, inheritance, .. } = order;
        let id = StreamId::new(store.journal().next_id(if run.is_some() { "r" } else { "h" })?);
        let route = run
            .iter()
            .filter(|_| plan.is_none())
            .flat_map(|run| run.routes[&run.route].iter().filter_map(|name| run.role(name)));
        let steps: Vec<_> = route.collect();
        let is_lead = inheritance
            .as_ref()
            .map_or(run.is_some() && !planning::writes(&steps), |it| it.spec.kind == ChangeKind::Lead);
        let name = match name.or(inheritance.as_ref().map(|it| it.free_name(|name| store.is_free(name)))) {
            _ if is_lead => ChangeName::new(&id),
            Some(name) => name,
            None => ChangeName::new(text::first_free(ChangeName::for_task(&task).as_str(), |it| {
                store.is_free(&ChangeName::new(it))
            })),
        };
        let (worktree, private) = store.place_for(project, &name);
        let mut spec = ChangeSpec {
            task,
            owns,
            seed,
            root: project.root.clone(),
            worktree,
            private,
            kind: match run {
                None => ChangeKind::Hand,
                Some(_) if is_lead => ChangeKind::Lead,
                Some(_) => ChangeKind::Agent,
            },
            ..ChangeSpec::new(name.clone(), target, base)
        };
        if let Some(seed) = &spec.seed {
            project.repo()?.keep(&name, "start", seed, &spec.base)?;
        }
        spec.follow(&steps);
        if let Some(inherited) = &inheritance {
            let ChangeSpec { name, base, seed, root, worktree, private, .. } = spec;
            spec = ChangeSpec { name, base, seed, root, worktree, private, ..inherited.spec.clone() };
        }
        let inherited = inheritance.map(|it| it.into_events(store.journal())).transpose()?.into_iter().flatten();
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
        store.append(&id, events.collect())?;
        self.claim_free(&mut store, project, id, &name)
    }
}

impl ClaimedChange {
    /// Clears away any half-made one first.
    pub fn make_worktree(&self) -> Result<()> {
        let repo = self.project.repo()?;
        let change = self.change()?;
        let worktree = Worktree::of(&change);
        let seed = change.spec.seed.as_ref();
        if worktree.private.exists() || worktree.dir.exists() {
            repo.remove_worktree(&worktree)?;
        }
        repo.add_worktree(&worktree, seed)?;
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
