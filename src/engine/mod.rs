//! The engine carries out what the workflow decides and what the user asks for, and records all of it.

mod adoption;
mod allowance;
mod audit;
mod built;
mod caller;
mod cargo_output;
mod cast;
mod check;
mod checker;
mod conductor;
mod desk;
mod driver;
mod examiner;
mod fork;
mod gc;
mod ground;
mod headless;
mod installed;
mod landing;
mod launch;
mod lessons;
mod message;
mod meter;
mod notify;
mod opening;
mod order;
mod places;
mod preflight;
mod prompt;
mod reading;
mod receipt;
mod recovery;
mod rulings;
mod scratch;
mod screen;
mod session;
mod shelf;
mod shell;
mod siblings;
mod smoke;
mod tally;
mod terminal;
mod tools;
mod turns;
mod usage_files;
mod user;
mod variant;
mod warmth;
mod witness;
mod worktrees;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

pub use adoption::{AdoptOptions, Adopted};
pub use audit::{AuditOptions, AuditOrder, AuditReport, Conclusion};
pub use caller::Caller;
pub use cast::cast;
pub use examiner::examine;
pub use fork::ForkOptions;
pub use gc::{GcOptions, Stored};
pub use landing::{LandOptions, LandReport};
pub use order::{LONGEST_TASK, Order, Origin, RunOptions};
pub use siblings::Lineup;
pub use user::ApprovalReport;
pub use variant::{Player, Variant};
pub use worktrees::Removal;

use crate::journal::Journal;
use crate::model::*;
use crate::process::{Monitor, Stop, lock};
use crate::project::Project;
use crate::{Problem, Result, refuse};
use desk::Desk;

/// A shorter wait is not worth a line to the user.
const QUIET_WAIT: Duration = Duration::from_millis(250);

pub struct Engine {
    books: Monitor<Books>,
    /// The branches that a landing is moving.
    moving: Monitor<HashSet<String>>,
    /// One worktree made at a time.
    worktrees: Mutex<()>,
    observer: Sender<Update>,
}

/// A change's state has changed.
pub struct Update {
    pub summary: ChangeSummary,
    pub is_gone: bool,
}

struct Books {
    journal: Journal,
    /// The streams that are in use, so that they are folded once.
    streams: HashMap<StreamId, Stream>,
    /// The runs of each comparison, by the first of them.
    families: HashMap<StreamId, Vec<StreamId>>,
    claims: HashMap<ChangeName, Arc<Claim>>,
    /// The requests that wait for one of those, so that `cancel` can call them off.
    waiters: Vec<Arc<Waiter>>,
    /// Who started each waiting change, so that it can go on with their login.
    callers: HashMap<ChangeName, Project>,
    terminals: HashMap<ChangeName, Arc<terminal::Terminal>>,
    leases: Vec<checker::Lease>,
    stranded: Vec<recovery::Stranded>,
    /// How many claims have been given up.
    releases: u64,
    is_closing: bool,
}

/// The sole right to work on a change, and the way to ask its holder to stop.
struct Claim {
    stream: StreamId,
    stop: Stop,
    why: OnceLock<Halt>,
    /// Its session holds a share of the run's budget.
    has_reserved: AtomicBool,
    /// Who has resumed it while it was parked, and so whose logins it goes on with.
    resumed_by: Mutex<Option<Project>>,
}

struct Waiter {
    name: ChangeName,
    stop: Stop,
}

impl Claim {
    fn interrupt(&self, why: Halt) {
        let _ = self.why.set(why);
        self.stop.request();
    }
}

impl Books {
    fn check_open(&self) -> Result<()> {
        if self.is_closing {
            refuse!("the supervisor is stopping", "Run the command again.");
        }
        Ok(())
    }

    fn stream(&mut self, id: &StreamId) -> Result<&Stream> {
        if !self.streams.contains_key(id) {
            self.streams.insert(id.clone(), self.journal.stream(id)?);
        }
        Ok(&self.streams[id])
    }

    fn change(&mut self, stream: &StreamId, name: &ChangeName) -> Result<&Change> {
        let change = self.stream(stream)?.change(name).filter(|change| !change.removed);
        change.ok_or_else(|| Problem::new(format!("{name} has been removed"), "`supervisor status` lists the changes."))
    }
}

/// What holds a change, as the rest of "waiting for".
fn activity(change: &Change) -> String {
    let name = change.name();
    match (change.live_session(), &change.checking) {
        (Some(session), _) => format!("the {} of {name}", session.start.role),
        (None, Some(check)) => format!("the check {check} of {name}"),
        (None, None) => format!("another command on {name}"),
    }
}

impl Engine {
    /// Opens the journal. If it is not new, [`Self::recover`] must come next.
    pub fn start(project: &Project, observer: Sender<Update>) -> Result<Arc<Self>> {
        let books = Books {
            journal: Journal::create(&project.journal_dir)?,
            streams: HashMap::new(),
            families: HashMap::new(),
            claims: HashMap::new(),
            waiters: Vec::new(),
            callers: HashMap::new(),
            terminals: HashMap::new(),
            leases: Vec::new(),
            stranded: Vec::new(),
            releases: 0,
            is_closing: false,
        };
        Ok(Arc::new(Self {
            books: Monitor::new(books),
            moving: Monitor::default(),
            worktrees: Mutex::new(()),
            observer,
        }))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    fn wait_for_release<'a>(&'a self, mut books: MutexGuard<'a, Books>, stop: &Stop) -> MutexGuard<'a, Books> {
        // Nothing tells us when the target moves, or when the user's word puts a change in line.
        const LONGEST: Duration = Duration::from_secs(1);
        let seen = books.releases;
        let started = std::time::Instant::now();
        while books.releases == seen && !stop.is_requested() && started.elapsed() < LONGEST {
            books = self.books.wait_at_most(books, Some(stop), LONGEST.saturating_sub(started.elapsed()));
        }
        books
    }

    fn append(&self, books: &mut Books, id: &StreamId, events: Vec<(Option<ChangeName>, Event)>) -> Result<()> {
        let mut names: Vec<_> = events.iter().filter_map(|(name, _)| name.clone()).collect();
        names.dedup();
        books.stream(id)?;
        let Books { journal, streams, .. } = books;
        let stream = streams.get_mut(id).ok_or_else(|| Problem::unforeseen("the stream is not loaded"))?;
        let state = |stream: &Stream, name| stream.change(name).map(|change| (change.state(), change.removed));
        let before: Vec<_> = names.iter().map(|name| state(stream, name)).collect();
        if let Err(problem) = journal.append(stream, events) {
            streams.remove(id);
            return Err(problem);
        }
        for (name, _) in names.iter().zip(before).filter(|(name, before)| state(stream, name) != *before) {
            if let Some(change) = stream.change(name) {
                let _ = self.observer.send(Update { summary: stream.change_summary(change), is_gone: change.removed });
            }
        }
        self.books.notify();
        Ok(())
    }

    /// Records the events that `decide` gives for a change, with nothing in between.
    fn amend(
        &self,
        stream: &StreamId,
        name: &ChangeName,
        decide: impl FnOnce(&Change) -> Result<Vec<Event>>,
    ) -> Result<()> {
        let mut books = self.books();
        let events = decide(books.change(stream, name)?)?;
        self.append(&mut books, stream, events.into_iter().map(|event| (Some(name.clone()), event)).collect())
    }

    fn find(&self, run_or_change: &str) -> Result<(StreamId, Change)> {
        let mut books = self.books();
        let (stream, name) = books.journal.locate(run_or_change)?;
        books.change(&stream, &name).cloned().map(|change| (stream, change))
    }

    fn next_id(&self, prefix: &str) -> Result<String> {
        self.books().journal.next_id(prefix)
    }

    /// Claims a change. While another holds it, this waits if `may_wait` says so, and otherwise gives nothing.
    fn claim(
        self: &Arc<Self>,
        caller: &Caller,
        name: &ChangeName,
        may_wait: impl Fn(&Change) -> bool,
    ) -> Result<Option<Desk>> {
        let mut books = self.books();
        let (stream, _) = books.journal.resolve(name.as_str())?;
        let started = std::time::Instant::now();
        let mut has_told = false;
        while books.claims.contains_key(name) {
            let change = books.change(&stream, name)?;
            if !may_wait(change) {
                return Ok(None);
            }
            let holder = activity(change);
            let waiter = Arc::new(Waiter { name: name.clone(), stop: caller.stop.clone() });
            books.waiters.push(waiter.clone());
            books =
                self.books.wait_at_most(books, Some(&caller.stop), if has_told { Duration::MAX } else { QUIET_WAIT });
            books.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
            if caller.stop.is_requested() {
                refuse!(
                    "the command was called off while it waited for {holder}",
                    "Run it again if you still want it."
                );
            }
            if !has_told && books.claims.contains_key(name) && started.elapsed() >= QUIET_WAIT {
                caller.tell_of_wait_for(&holder);
                has_told = true;
            }
        }
        self.claim_free(&mut books, &caller.project, stream, name).map(Some)
    }

    /// As [`Self::claim`], for a command that cannot do without.
    fn insist(self: &Arc<Self>, caller: &Caller, name: &str, may_wait: impl Fn(&Change) -> bool) -> Result<Desk> {
        let (_, located) = self.books().journal.locate(name)?;
        match self.claim(caller, &located, may_wait)? {
            Some(desk) => desk.settle().map(|()| desk),
            None => refuse!(
                "{name} is being worked on",
                "Wait for it with `supervisor resume {name}`, or stop it with `supervisor cancel {name}`."
            ),
        }
    }

    fn claim_free(
        self: &Arc<Self>,
        books: &mut Books,
        project: &Project,
        stream: StreamId,
        name: &ChangeName,
    ) -> Result<Desk> {
        books.check_open()?;
        let claim = Arc::new(Claim {
            stream,
            stop: Stop::new()?,
            why: OnceLock::new(),
            has_reserved: AtomicBool::new(false),
            resumed_by: Mutex::default(),
        });
        books.claims.insert(name.clone(), claim.clone());
        Ok(Desk { engine: self.clone(), project: project.clone(), name: name.clone(), claim })
    }

    fn release(&self, name: &ChangeName, claim: &Claim) {
        let mut books = self.books();
        books.note_release(&claim.stream, name, claim.why.get());
        if !books.change(&claim.stream, name).is_ok_and(|it| matches!(it.phase, Phase::Halted(Halt::Waiting(_)))) {
            books.callers.remove(name);
        }
        let Books { claims, streams, releases, .. } = &mut *books;
        claims.remove(name);
        *releases += 1;
        streams.retain(|id, _| claims.values().any(|claim| claim.stream == *id));
        self.books.notify();
    }

    /// Waits until nothing more is being done for a run or change. Fails if the journal could not be told why.
    pub fn wait_for(&self, caller: &Caller, stream: &StreamId) -> Result<()> {
        let mut books = self.books();
        while books.claims.values().any(|claim| claim.stream == *stream) && !caller.stop.is_requested() {
            books = self.books.wait_or_stop(books, &caller.stop);
        }
        books.stranded.iter().filter(|it| it.stream == *stream).try_for_each(|it| match &it.why {
            Halt::Broken(problem) => Err(problem.clone()),
            _ => Ok(()),
        })
    }

    pub fn is_idle(&self) -> bool {
        let books = self.books();
        books.claims.is_empty() && books.terminals.is_empty()
    }

    /// Interrupts all work, and waits until it has been saved.
    pub fn close(&self) {
        let mut books = self.books();
        books.is_closing = true;
        books.claims.values().for_each(|claim| claim.interrupt(Halt::Interrupted));
        while !books.claims.is_empty() {
            books = self.books.wait(books);
        }
        let open: Vec<_> = books.terminals.keys().cloned().collect();
        drop(books);
        open.iter().for_each(|name| self.close_terminal(name));
    }
}
