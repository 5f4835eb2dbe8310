//! Holds a thread, and every process that descends from it, before each system call that changes a file.
//! The kernel does it (seccomp's user notification), so the program under test needs no hooks.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::*;
use rustix::event::{PollFd, PollFlags, Timespec};

/// Where a call's arguments say what it acts on.
#[derive(Clone, Copy)]
enum Subject {
    Descriptor,
    /// The path at this position, relative to the descriptor before it.
    PathAt(usize),
    #[cfg(target_arch = "x86_64")]
    Path(usize),
    Nothing,
}

const CALLS: &[(c_long, &str, Subject)] = &[
    (SYS_write, "write", Subject::Descriptor),
    (SYS_pwrite64, "pwrite", Subject::Descriptor),
    (SYS_fsync, "sync", Subject::Descriptor),
    (SYS_fdatasync, "sync", Subject::Descriptor),
    (SYS_fcntl, "fcntl", Subject::Nothing),
    (SYS_prctl, "prctl", Subject::Nothing),
    (SYS_renameat2, "rename", Subject::PathAt(3)),
    (SYS_renameat, "rename", Subject::PathAt(3)),
    (SYS_linkat, "link", Subject::PathAt(3)),
    (SYS_unlinkat, "remove", Subject::PathAt(1)),
    (SYS_mkdirat, "mkdir", Subject::PathAt(1)),
    #[cfg(target_arch = "x86_64")]
    (SYS_rename, "rename", Subject::Path(1)),
    #[cfg(target_arch = "x86_64")]
    (SYS_link, "link", Subject::Path(1)),
    #[cfg(target_arch = "x86_64")]
    (SYS_unlink, "remove", Subject::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (SYS_rmdir, "remove", Subject::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, "mkdir", Subject::Path(0)),
];

pub struct Tracer(OwnedFd);

/// A call that has not begun, and does not until it is let go.
pub struct Call {
    id: u64,
    pub thread: u32,
    pub name: &'static str,
    pub args: [u64; 6],
    subject: Subject,
}

impl Tracer {
    /// Traces the calling thread for good. Another must attend to it.
    pub fn of_this_thread() -> Self {
        let step = |code: u32, k: u32, jt: usize| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
        let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
        steps.extend((0..).zip(CALLS).map(|(at, call)| step(BPF_JMP | BPF_JEQ, call.0 as u32, CALLS.len() - at)));
        steps.extend([SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF].map(|verdict| step(BPF_RET, verdict, 0)));
        let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: `program` outlives the call, which gives a descriptor that nothing else owns.
        unsafe {
            let fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
            assert!(fd >= 0, "cannot trace: {}", std::io::Error::last_os_error());
            Self(OwnedFd::from_raw_fd(fd as c_int))
        }
    }

    /// Nothing, if none comes for a moment.
    pub fn next(&self) -> Option<Call> {
        let mut waiting = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::event::poll(&mut waiting, Some(&Timespec { tv_sec: 0, tv_nsec: 10_000_000 })).ok()?;
        waiting[0].revents().contains(PollFlags::IN).then_some(())?;
        // SAFETY: the kernel wants this plain structure zeroed, and fills it in.
        let note = unsafe {
            let mut note: seccomp_notif = std::mem::zeroed();
            (ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &mut note) == 0).then_some(note)?
        };
        let &(_, name, subject) = CALLS.iter().find(|call| call.0 == c_long::from(note.data.nr))?;
        Some(Call { id: note.id, thread: note.pid, name, args: note.data.args, subject })
    }

    pub fn let_go(&self, call: Call) {
        let reply =
            seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 };
        // SAFETY: the kernel only reads `reply`. It refuses it if the caller has died, which is fine.
        unsafe { ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &reply) };
    }
}

impl Call {
    pub fn about_caller(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.thread)).unwrap_or_default()
    }

    pub fn process(&self) -> Option<i32> {
        self.about_caller("status").lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
    }

    /// As the caller sees it.
    pub fn path(&self) -> Option<PathBuf> {
        let place = |fd: u64| match fd as c_int {
            AT_FDCWD => fs::read_link(format!("/proc/{}/cwd", self.thread)).ok(),
            fd => fs::read_link(format!("/proc/{}/fd/{fd}", self.thread)).ok(),
        };
        let text = |address: u64| {
            let mut bytes = [0; 512];
            let length = File::open(format!("/proc/{}/mem", self.thread)).ok()?.read_at(&mut bytes, address).ok()?;
            Some(String::from_utf8_lossy(bytes[..length].split(|&byte| byte == 0).next()?).into_owned())
        };
        match self.subject {
            Subject::Descriptor => place(self.args[0]),
            Subject::PathAt(at) => Some(place(self.args[at - 1])?.join(text(self.args[at])?)),
            #[cfg(target_arch = "x86_64")]
            Subject::Path(at) => Some(place(AT_FDCWD as u64)?.join(text(self.args[at])?)),
            Subject::Nothing => None,
        }
    }
}
