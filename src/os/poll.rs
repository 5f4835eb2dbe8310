//! Waiting for several descriptors at once.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::time::TimeSpec;

/// Which of `fds` can be read or have closed, after waiting at most `time` for any.
pub fn ready(fds: &[BorrowedFd], time: Duration) -> Vec<bool> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    // A time too long for the kernel to be told is no limit.
    let limit = i64::try_from(time.as_secs()).is_ok().then(|| TimeSpec::from_duration(time));
    while ppoll(&mut polled, limit, None) == Err(Errno::EINTR) {}
    polled.iter().map(|fd| fd.any().unwrap_or(true)).collect()
}

/// Until the other end of `fd` has gone.
pub fn wait_for_hangup(fd: impl AsFd) {
    while ppoll(&mut [PollFd::new(fd.as_fd(), PollFlags::empty())], None, None).is_err() {}
}
