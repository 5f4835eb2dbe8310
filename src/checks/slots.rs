//! Sharing the machine among the checks of one repository.

use crate::model::Hash;
use crate::os::{Monitor, Stop};
use crate::{Problem, Result};

#[derive(Default)]
pub struct CheckSlots(Monitor<Vec<Demand>>);

/// What a running check has to itself.
#[derive(Clone, PartialEq)]
pub(super) struct Demand {
    pub work: Hash,
    pub exclusive: Option<String>,
}

/// Dropping it frees it.
pub(super) struct Slot<'a> {
    slots: &'a CheckSlots,
    demand: Demand,
}

impl Demand {
    fn clashes_with(&self, other: &Self) -> bool {
        self.work == other.work || (self.exclusive.is_some() && self.exclusive == other.exclusive)
    }
}

impl CheckSlots {
    /// Waits until fewer than `limit` checks run, and none that clashes. The usual limit is one for each processor.
    pub(super) fn take(&self, demand: Demand, limit: Option<usize>, stop: &Stop) -> Result<Slot<'_>> {
        let processors = std::thread::available_parallelism().map_or(2, |count| count.get().max(2));
        let mut running = self.0.lock();
        while running.len() >= limit.unwrap_or(processors) || running.iter().any(|other| other.clashes_with(&demand)) {
            if stop.is_requested() {
                return Err(Problem::stopped("the check"));
            }
            running = self.0.wait_or_stop(running, stop);
        }
        running.push(demand.clone());
        Ok(Slot { slots: self, demand })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.0.lock().retain(|demand| *demand != self.demand);
        self.slots.0.notify();
    }
}
