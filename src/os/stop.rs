//! The one way to call work off. It can be waited for along with a program's output, and wakes whoever listens.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::{lock, ready};
use crate::Result;

type Callback = dyn Fn() + Send + Sync;

/// Its clones are the same request.
#[derive(Clone)]
pub struct Stop(Arc<Shared>);

struct Shared {
    event: EventFd,
    listeners: Mutex<Vec<Weak<Callback>>>,
}

/// Dropping it ends the listening.
#[must_use]
pub struct StopListener {
    _callback: Arc<Callback>,
}

impl Stop {
    pub fn new() -> Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC).map_err(std::io::Error::from)?;
        Ok(Self(Arc::new(Shared { event, listeners: Mutex::default() })))
    }

    pub fn request(&self) {
        // Only an overflow of the counter can fail, and then the request has long been made.
        let _ = self.0.event.write(1);
        let listeners = std::mem::take(&mut *lock(&self.0.listeners));
        for callback in listeners.iter().filter_map(Weak::upgrade) {
            callback();
        }
    }

    /// Has `callback` called when the stop is requested, or now if it has been. The requester may hold any lock.
    pub fn on_request(&self, callback: impl Fn() + Send + Sync + 'static) -> StopListener {
        let callback: Arc<Callback> = Arc::new(callback);
        let mut listeners = lock(&self.0.listeners);
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&callback));
        drop(listeners);
        if self.is_requested() {
            callback();
        }
        StopListener { _callback: callback }
    }

    /// Passes the request on to `other`.
    pub fn forward_to(&self, other: &Self) -> StopListener {
        let other = other.clone();
        self.on_request(move || other.request())
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested_within(Duration::ZERO)
    }

    pub fn is_requested_within(&self, time: Duration) -> bool {
        ready(&[self.as_fd()], time) == [true]
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.event.as_fd()
    }
}

impl PartialEq for Stop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
