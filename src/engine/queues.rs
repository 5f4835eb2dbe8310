//! The merge queues that are in use, and the waiting for a turn in them.
//!
//! They are only in memory. All that a queue leaves behind is evidence, which is bound to trees, so after a crash its
//! entries join again and nothing that has finished is repeated.

use std::collections::HashMap;
use std::sync::Arc;

use super::steps::series::called_off;
use crate::Result;
use crate::model::{ChangeName, StreamId};
use crate::os::{Monitor, Stop};
use crate::workflow::queue::{Draft, Position, Queue, Turn};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum QueueFor {
    Target(String),
    Stack(StreamId),
}

#[derive(Default)]
struct State {
    queues: HashMap<QueueFor, Queue>,
    /// Ends the checks that an entry makes for its position.
    checks: HashMap<ChangeName, Stop>,
}

#[derive(Default)]
pub struct Queues(Arc<Monitor<State>>);

/// A place in a queue. Dropping it leaves the queue, and those behind are stacked again.
pub struct Ticket {
    state: Arc<Monitor<State>>,
    queue: QueueFor,
    name: ChangeName,
    pub behind: Option<ChangeName>,
    has_gone_through: bool,
}

impl Queues {
    /// Only whoever holds the change's claim may.
    pub fn join(&self, queue: QueueFor, name: &ChangeName) -> Ticket {
        let behind = self.0.lock().queues.entry(queue.clone()).or_default().join(name.clone());
        Ticket { state: self.0.clone(), queue, name: name.clone(), behind, has_gone_through: false }
    }
}

impl Ticket {
    fn read<T>(&self, read: impl FnOnce(&Queue) -> Option<T>) -> Option<T> {
        self.state.lock().queues.get(&self.queue).and_then(read)
    }

    fn change(&self, change: impl FnOnce(&mut Queue) -> Vec<ChangeName>) {
        let mut state = self.state.lock();
        let State { queues, checks } = &mut *state;
        let restacked = queues.get_mut(&self.queue).map(change).unwrap_or_default();
        restacked.iter().filter_map(|name| checks.remove(name)).for_each(|checks| checks.request());
        queues.retain(|_, queue| !queue.is_empty());
        self.state.notify();
    }

    /// How many are before it.
    pub fn place(&self) -> usize {
        self.read(|queue| queue.place_of(&self.name)).unwrap_or_default()
    }

    pub fn position(&self) -> Option<Position> {
        self.read(|queue| queue.position_of(&self.name).cloned())
    }

    /// Gives what it is to be checked on, or nothing once it is at the front.
    pub fn wait_for_turn(&self, stop: &Stop) -> Result<Option<Draft>> {
        let mut state = self.state.lock();
        while !stop.is_requested() {
            match state.queues.get(&self.queue).map_or(Turn::Front, |queue| queue.turn(&self.name)) {
                Turn::Front => return Ok(None),
                Turn::Check(onto) => return Ok(Some(onto)),
                Turn::Wait => state = self.state.wait_or_stop(state, stop),
            }
        }
        Err(called_off())
    }

    /// The stop that it gives is requested when the position no longer holds.
    pub fn take_position(&self, position: Position) -> Result<Stop> {
        let checks = Stop::new()?;
        self.state.lock().checks.insert(self.name.clone(), checks.clone());
        self.change(|queue| queue.place(&self.name, position));
        Ok(checks)
    }

    pub fn step_aside(&self) {
        self.change(|queue| queue.step_aside(&self.name));
    }

    /// It has landed or is stacked, so those behind it stay as they are.
    pub fn leave_having_gone_through(mut self) {
        self.has_gone_through = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.state.lock().checks.remove(&self.name);
        self.change(|queue| {
            let restacked = if self.has_gone_through { Vec::new() } else { queue.step_aside(&self.name) };
            queue.leave(&self.name);
            restacked
        });
    }
}
