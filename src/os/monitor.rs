//! A value behind a lock, whose waiters wake when it changes or when they are told to stop.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::{Stop, lock};

#[derive(Default)]
pub struct Monitor<T> {
    value: Mutex<T>,
    changes: Arc<Changes>,
}

/// Under a lock of its own, so that a stop can be requested by someone who holds the value's.
#[derive(Default)]
struct Changes {
    count: Mutex<u64>,
    grown: Condvar,
}

impl Changes {
    fn announce(&self) {
        *lock(&self.count) += 1;
        self.grown.notify_all();
    }
}

impl<T> Monitor<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changes: Arc::default() }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    /// Wakes all waiters, after the value has changed.
    pub fn notify(&self) {
        self.changes.announce();
    }

    pub fn wait_or_stop<'a>(&'a self, guard: MutexGuard<'a, T>, stop: &Stop) -> MutexGuard<'a, T> {
        self.wait_at_most(guard, Some(stop), Duration::MAX)
    }

    /// Like a condition variable, it may return early.
    pub fn wait_at_most<'a>(
        &'a self,
        guard: MutexGuard<'a, T>,
        stop: Option<&Stop>,
        time: Duration,
    ) -> MutexGuard<'a, T> {
        let seen = *lock(&self.changes.count);
        drop(guard);
        let changes = self.changes.clone();
        let _listener = stop.map(|stop| stop.on_request(move || changes.announce()));
        drop(self.changes.grown.wait_timeout_while(lock(&self.changes.count), time, |count| *count == seen));
        self.lock()
    }
}

#[test]
fn a_stop_wakes_a_waiter_even_when_its_requester_holds_the_lock() {
    let monitor = Monitor::new(false);
    let stop = Stop::new().unwrap();
    std::thread::scope(|scope| {
        let mut guard = monitor.lock();
        scope.spawn(|| {
            let mut has_asked = monitor.lock();
            stop.request();
            *has_asked = true;
        });
        while !stop.is_requested() {
            guard = monitor.wait_or_stop(guard, &stop);
        }
        assert!(*guard);
    });
}
