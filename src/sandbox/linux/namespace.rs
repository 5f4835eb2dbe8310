//! Sockets on a sandbox's loopback, held from outside. A socket stays in the network where it was made, so no
//! process of ours has to live there.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt};

use crate::os::{reap, vfork};
use crate::sandbox::network::Loopback;

pub struct Namespace {
    network: OwnedFd,
    /// The user namespace that owns it. Having made that, we have every right in it.
    owner: OwnedFd,
}

impl Namespace {
    pub fn of(pid: i32) -> io::Result<Self> {
        let network = OwnedFd::from(File::open(format!("/proc/{pid}/ns/net"))?);
        #[allow(unsafe_code)]
        // SAFETY: this request takes no argument, and gives a new descriptor that nothing else owns.
        let owner = unsafe {
            match libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS) {
                -1 => return Err(io::Error::last_os_error()),
                owner => OwnedFd::from_raw_fd(owner),
            }
        };
        Ok(Self { network, owner })
    }
}

impl Loopback for Namespace {
    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let mut made = Err(Errno::ECHILD);
        let make = || {
            made = setns(&self.owner, CloneFlags::CLONE_NEWUSER)
                .and_then(|()| setns(&self.network, CloneFlags::CLONE_NEWNET))
                .and_then(|()| {
                    socket::socket(family, SockType::Stream, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)
                });
        };
        // Only a process with one thread can enter a user namespace, so a child with our descriptors makes the socket.
        #[allow(unsafe_code)]
        // SAFETY: `make` only makes three system calls.
        reap(unsafe { vfork(CloneFlags::CLONE_FILES, make) }?)?;
        Ok(made?)
    }

    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = self.socket(address)?;
        // Bubblewrap may not have raised the loopback yet.
        socket::setsockopt(&listener, sockopt::IpFreebind, &true)?;
        socket::bind(listener.as_raw_fd(), &SockaddrStorage::from(address))?;
        socket::listen(&listener, Backlog::new(1024).unwrap_or(Backlog::MAXALLOWABLE))?;
        Ok(listener.into())
    }
}
