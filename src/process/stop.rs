//! A request to stop, which can be waited for along with a program's output.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use crate::Result;

pub struct Stop(OwnedFd);

impl Stop {
    pub fn new() -> Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC)?))
    }

    pub fn request(&self) {
        // Only an overflow of the counter can fail, and then the request has long been made.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested_within(Duration::ZERO)
    }

    pub fn is_requested_within(&self, time: Duration) -> bool {
        ready(&[self.0.as_fd()], time) == [true]
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Which of `fds` can be read or have closed, after waiting at most `time` for any.
pub(super) fn ready(fds: &[BorrowedFd], time: Duration) -> Vec<bool> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let time = Timespec::try_from(time).ok();
    let _ = rustix::io::retry_on_intr(|| poll(&mut polled, time.as_ref()));
    polled.iter().map(|fd| !fd.revents().is_empty()).collect()
}
