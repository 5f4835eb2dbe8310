//! Doing a few system calls in a process of their own.
//!
//! A fork would mark all of our memory to be copied, and every thread would then fault on each page that it writes.

use std::io;

use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::unistd::Pid;

/// Enough for `execvpe`'s copy of a long list of arguments, and for a signal's handler.
const STACK_BYTES: usize = 256 << 10;

/// Runs `work` in a child that has our memory and whatever else is `shared`. This thread stands still until the child
/// has ended or has started a program. The caller must reap it.
///
/// # Safety
///
/// `work` may only make system calls and write to what it borrows. It must not allocate, take a lock or panic.
#[allow(unsafe_code)]
pub unsafe fn vfork(shared: CloneFlags, mut work: impl FnMut()) -> io::Result<Pid> {
    let flags = shared | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    let mut stack = vec![0; STACK_BYTES];
    let child = Box::new(|| {
        work();
        0
    });
    // SAFETY: the stack and all that `work` borrows outlast the child's use of them, and the caller vouches for the rest.
    Ok(unsafe { clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?)
}
