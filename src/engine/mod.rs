//! The engine carries out what the workflow decides and what the user asks for, and records all of it.
//!
//! `commands` take a request from the user. `driver` asks the workflow for each next step, and `steps` carry those out.
//! Both work on a [`ClaimedChange`].

mod caller;
mod checking;
mod claimed;
mod commands;
mod decisions;
mod driver;
mod notify;
mod publishing;
mod queues;
mod recovery;
mod scheduler;
mod session_host;
mod steps;

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

pub use caller::Caller;
pub use commands::adopt::{AdoptOptions, Adopted};
pub use commands::audit::{AuditOptions, AuditReport, AuditRequest, PassOrFail};
pub use commands::consent::ApprovalReport;
pub use commands::gc::{GcOptions, Stored};
pub use commands::queue::QueueOutcome;
pub use commands::undo::UndoReport;
pub use publishing::PublishReport;
pub use steps::land::LandReport;
pub use steps::land_options::LandOptions;
pub use steps::worktree::Removal;

use crate::Result;
use crate::checks::{CheckSlots, WorkerPool};
use crate::model::*;
use crate::os::Monitor;
use crate::project::Project;
use crate::session::Terminals;
use crate::store::{Store, Update};
use crate::terminal::Console;

pub struct Engine {
    store: Arc<Store>,
    check_slots: CheckSlots,
    workers: WorkerPool,
    terminals: Terminals,
    /// Who started each waiting change, so that it can go on with their login.
    starters: Mutex<HashMap<ChangeName, Project>>,
    /// The branches that a landing is moving.
    moving: Monitor<HashSet<String>>,
    queues: queues::Queues,
    followers: publishing::Followers,
}

impl Engine {
    /// Opens the journal. If it is not new, [`Self::recover`] must come next.
    pub fn start(project: &Project, observer: Sender<Update>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: Arc::new(Store::open(&project.journal_dir, observer)?),
            check_slots: CheckSlots::default(),
            workers: WorkerPool::default(),
            terminals: Terminals::default(),
            starters: Mutex::default(),
            moving: Monitor::default(),
            queues: Default::default(),
            followers: Default::default(),
        }))
    }

    /// Waits until nothing more is being done for a run or change. Fails if the journal could not be told why.
    pub fn wait_for(&self, caller: &Caller, stream: &StreamId) -> Result<()> {
        let mut store = self.store.lock();
        while store.claims().any(|claim| claim.stream == *stream) && !caller.stop.is_requested() {
            store = store.wait(Some(&caller.stop));
        }
        for stranded in store.stranded().iter().filter(|stranded| stranded.stream == *stream) {
            if let Halt::Broken(problem) = &stranded.why {
                return Err(problem.clone());
            }
        }
        Ok(())
    }

    /// That of the change's interactive builder.
    pub fn console(&self, name: &ChangeName) -> Option<Arc<Console>> {
        self.terminals.console(name)
    }

    pub fn is_idle(&self) -> bool {
        let has_claims = self.store.lock().claims().next().is_some();
        !has_claims && self.terminals.is_empty() && self.followed().is_empty()
    }

    /// Interrupts all work, and waits until it has been saved.
    pub fn close(&self) {
        self.followers.stop_all();
        self.store.lock().close();
        self.terminals.close_all();
        self.workers.close();
    }
}
