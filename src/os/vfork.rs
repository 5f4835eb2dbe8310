//! Doing a few system calls in a process of their own.
//!
//! A fork would mark all of our memory to be copied, and every thread would then fault on each page that it writes.

use std::io;

use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::unistd::Pid;

/// Enough for `execvpe`'s copy of a long list of arguments.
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
    // A handler of ours would take the child's signal for our own.
    let usual_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let child = Box::new(|| {
        drop_handlers();
        let _ = usual_mask.thread_set_mask();
        work();
        0
    });
    // SAFETY: the stack and all that `work` borrows outlast the child's use of them, and the caller vouches for the rest.
    let child = unsafe { clone(child, &mut stack, flags, Some(libc::SIGCHLD)) };
    let _ = usual_mask.thread_set_mask();
    Ok(child?)
}

/// What is ignored stays so.
fn drop_handlers() {
    for kind in Signal::iterator() {
        #[allow(unsafe_code)]
        // SAFETY: neither is a function, and the earlier handler is never called.
        unsafe {
            if matches!(signal(kind, SigHandler::SigDfl), Ok(SigHandler::SigIgn)) {
                let _ = signal(kind, SigHandler::SigIgn);
            }
        }
    }
}
