//! Sockets on a sandbox's loopback, held from outside. A socket stays in the network where it was made, so no
//! process of ours has to live there.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt};
// To pass a descriptor nix allocates, which a forked child must not, and to own the received one needs `unsafe`.
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

use crate::sandbox::network::Loopback;

pub struct Namespace {
    network: Arc<OwnedFd>,
    /// The user namespace that owns it. Having made that, we have every right in it.
    owner: Arc<OwnedFd>,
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
        Ok(Self { network: Arc::new(network), owner: Arc::new(owner) })
    }
}

impl Loopback for Namespace {
    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        /// How the child ends without running any program.
        const DONE: i32 = libc::ECANCELED;
        let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let (ours, theirs) = UnixDatagram::pair()?;
        let owner = self.owner.clone();
        let network = self.network.clone();
        // Only a process with one thread can enter a user namespace, so a child makes the socket and sends it back.
        let make = move || {
            setns(&owner, CloneFlags::CLONE_NEWUSER)?;
            setns(&network, CloneFlags::CLONE_NEWNET)?;
            send_descriptor(&theirs, &socket::socket(family, SockType::Stream, SockFlag::SOCK_NONBLOCK, None)?)?;
            Err(io::Error::from_raw_os_error(DONE))
        };
        #[allow(unsafe_code)]
        // SAFETY: `make` makes only system calls that are safe between fork and exec, and allocates nothing.
        let ended = unsafe { Command::new("/").pre_exec(make).status() };
        match ended {
            Err(error) if error.raw_os_error() != Some(DONE) => Err(error),
            _ => receive_descriptor(&ours),
        }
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

fn send_descriptor(channel: &UnixDatagram, descriptor: &OwnedFd) -> io::Result<()> {
    let sent = [descriptor.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sent));
    sendmsg(channel, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive_descriptor(channel: &UnixDatagram) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT)?;
    let received = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => descriptors.next(),
        _ => None,
    };
    // The kernel drops a descriptor for which we have no free number.
    received.ok_or(Errno::EMFILE.into())
}
