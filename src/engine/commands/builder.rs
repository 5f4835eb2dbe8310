//! Giving a builder to work that began elsewhere. It gets a worktree of its own, and the user's stays as it is.

use std::sync::Arc;

use crate::checks::Scratch;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::Survey;
use crate::request::{ChangeRequest, Origin, RunOptions};
use crate::workflow::planning::{self, PLAIN_ROUTE};
use crate::{Problem, Result, refuse, text};

impl Engine {
    pub(super) fn assign_builder(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<()> {
        let project = &caller.project;
        let claimed = self.claim_or_refuse(caller, name, |_| true)?;
        match claimed.change()?.spec.kind {
            ChangeKind::Hand | ChangeKind::Adopted(_) => {}
            ChangeKind::Audit(_) => {
                refuse!(
                    "{name} is an audit, which only reviews",
                    "Put a branch under the gate with `supervisor change adopt`."
                )
            }
            // Another message has come first.
            _ => return Ok(()),
        }
        let Survey { change, candidate, config, .. } = claimed.survey()?;
        let unsaved = candidate.obstacles.iter().filter(|reason| reason.code != Code::Conflict);
        let unsaved = text::listed(unsaved.map(|reason| &reason.message));
        if !unsaved.is_empty() {
            refuse!("a builder would not get all of {name}: {unsaved}", "Commit or mend that, and send it again.");
        }
        project.sandbox(&config)?.probe(Scratch::new(project)?.dir())?;
        let origin = Origin { target: Some(change.spec.target.clone()), ..Origin::default() };
        let options = RunOptions { route: Some(PLAIN_ROUTE.to_owned()), ..RunOptions::default() };
        let order = ChangeRequest::by_hand(project, None, name.to_owned(), origin)?.into_run(project, options)?;
        order.store_blobs(project)?;
        let run = order.run.ok_or_else(|| Problem::unforeseen("the request has no run"))?;

        let repo = project.repo()?;
        let seed = repo.draft_commit(&candidate.snapshot, &change.base, "Before the builder")?;
        repo.keep(change.name(), "start", &seed, &change.base)?;
        claimed.keep_hand_work(&change, &candidate.onto)?;
        let messages = repo.hand_written_messages(&change, &candidate.onto)?;
        let head = change.spec.kind.adoption().map(|adoption| repo.head_of_adopted(adoption)).transpose()?.flatten();
        let text = match change.spec.kind.adoption() {
            Some(adoption) => format!("the builder works on a copy, and {adoption} stays as it is"),
            None => {
                let dir = shlex::try_quote(&change.spec.worktree.to_string_lossy())?.into_owned();
                format!(
                    "the builder works on a copy, so edits in your worktree no longer count; `git worktree remove -ff {dir}` deletes that"
                )
            }
        };
        project.flush()?;

        let mut store = self.store.lock();
        let (worktree, private) = store.place_for(project, change.name());
        let mut spec = ChangeSpec {
            kind: ChangeKind::Agent,
            base: change.base,
            seed: Some(seed),
            worktree,
            private,
            ..change.spec
        };
        spec.follow(&planning::steps(&run, PLAIN_ROUTE, &[]).map_err(Problem::unforeseen)?);
        let own = [
            Event::CommitMessagesKept { messages },
            Event::BuilderAssigned { spec: Box::new(spec), head },
            Event::Notice { text },
        ];
        let own = own.into_iter().chain(order.notices.into_iter().map(|text| Event::Notice { text }));
        let own = own.map(|event| (Some(claimed.name.clone()), event));
        store.append(&claimed.claim.stream, [(None, Event::RunStarted(run))].into_iter().chain(own).collect())
    }
}
