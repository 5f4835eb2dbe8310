//! Who works on which change. A change has at most one claim, and only its holder touches the change's files.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{LockedStore, State};
use crate::Result;
use crate::model::*;
use crate::os::{Monitor, Stop, lock};
use crate::project::Project;

/// The sole right to work on a change, and the way to ask its holder to stop.
pub struct Claim {
    pub stream: StreamId,
    pub stop: Stop,
    interruption: OnceLock<Halt>,
    /// How many of its sessions hold a share of the run's budget.
    reservations: AtomicUsize,
    /// Grows with the change's events, and whenever one of its steps ends. The store's own signal wakes every change.
    news: Monitor<u64>,
    /// Who has resumed it while it was parked, and so whose logins it goes on with.
    resumed_by: Mutex<Option<Project>>,
}

/// A change that the journal has at work, and that nobody works on.
#[derive(Clone)]
pub struct Stranded {
    pub stream: StreamId,
    pub name: ChangeName,
    pub why: Halt,
}

impl Claim {
    /// The first reason stands.
    pub fn interrupt(&self, why: Halt) {
        self.note_ending(why);
        self.stop.request();
    }

    /// For the holder itself, whose last steps must not be stopped.
    pub fn note_ending(&self, why: Halt) {
        let _ = self.interruption.set(why);
    }

    pub fn interruption(&self) -> Option<&Halt> {
        self.interruption.get()
    }

    pub fn reservations(&self) -> usize {
        self.reservations.load(Ordering::Relaxed)
    }

    pub fn news(&self) -> u64 {
        *self.news.lock()
    }

    pub fn announce_news(&self) {
        *self.news.lock() += 1;
        self.news.notify();
    }

    /// Until [`Self::news`] is no longer what was `seen`. It may return early.
    pub fn wait_for_news(&self, seen: u64, stop: Option<&Stop>, longest: Duration) {
        let news = self.news.lock();
        if *news == seen {
            drop(self.news.wait_at_most(news, stop, longest));
        }
    }

    pub fn is_resumed(&self) -> bool {
        lock(&self.resumed_by).is_some()
    }

    pub fn take_resumer(&self) -> Option<Project> {
        lock(&self.resumed_by).take()
    }
}

impl LockedStore<'_> {
    pub fn claim_on(&self, name: &ChangeName) -> Option<&Arc<Claim>> {
        self.state.claims.get(name)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.state.claims.values()
    }

    /// For a change that has no claim.
    pub fn claim(&mut self, stream: StreamId, name: &ChangeName) -> Result<Arc<Claim>> {
        self.check_open()?;
        let claim = Arc::new(Claim {
            stream,
            stop: Stop::new()?,
            interruption: OnceLock::new(),
            reservations: AtomicUsize::new(0),
            news: Monitor::default(),
            resumed_by: Mutex::default(),
        });
        self.state.claims.insert(name.clone(), claim.clone());
        Ok(claim)
    }

    pub fn release(&mut self, name: &ChangeName, claim: &Claim) {
        self.state.stranded.retain(|stranded| stranded.name != *name);
        if self.change(&claim.stream, name).is_ok_and(Change::is_at_work) {
            let why = claim.interruption().cloned().unwrap_or(Halt::Interrupted);
            self.state.stranded.push(Stranded { stream: claim.stream.clone(), name: name.clone(), why });
        }
        let State { claims, streams, rests, .. } = &mut *self.state;
        claims.remove(name);
        *rests += 1;
        streams.retain(|id, _| claims.values().any(|claim| claim.stream == *id));
        self.notify();
    }

    pub fn stranded(&self) -> &[Stranded] {
        &self.state.stranded
    }

    pub fn add_reservation(&self, claim: &Claim) {
        claim.reservations.fetch_add(1, Ordering::Relaxed);
    }

    pub fn remove_reservation(&self, claim: &Claim) {
        claim.reservations.fetch_sub(1, Ordering::Relaxed);
        self.notify();
    }

    /// Has a parked change try again at once, with the logins of `project`.
    pub fn unpark(&self, name: &ChangeName, project: &Project) {
        if let Some(claim) = self.claim_on(name) {
            *lock(&claim.resumed_by) = Some(project.clone());
            self.notify();
        }
    }

    /// As [`Self::wait_at_most`], for a request that wants the claim on `name`, and that `cancel` may call off.
    pub fn wait_in_line(mut self, name: &ChangeName, stop: &Stop, time: Duration) -> Self {
        self.state.waiters.push((name.clone(), stop.clone()));
        self = self.wait_at_most(Some(stop), time);
        self.state.waiters.retain(|(_, other)| other != stop);
        self
    }

    pub fn call_off_waiters(&self, names: &[ChangeName]) {
        for (_, stop) in self.state.waiters.iter().filter(|(name, _)| names.contains(name)) {
            stop.request();
        }
    }

    /// Until some change has halted or been let go.
    pub fn wait_for_a_change_to_rest(mut self, stop: &Stop, longest: Duration) -> Self {
        let seen = self.state.rests;
        let started = Instant::now();
        while self.state.rests == seen && !stop.is_requested() && started.elapsed() < longest {
            self = self.wait_at_most(Some(stop), longest.saturating_sub(started.elapsed()));
        }
        self
    }

    /// Interrupts all work, and waits until it has been saved. Nothing can be claimed afterwards.
    pub fn close(mut self) {
        self.state.is_closing = true;
        for claim in self.claims() {
            claim.interrupt(Halt::Interrupted);
        }
        while !self.state.claims.is_empty() {
            self = self.wait(None);
        }
    }
}
