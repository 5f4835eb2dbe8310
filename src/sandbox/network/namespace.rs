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

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
    SocketFlags, SocketType, sockopt,
};
use rustix::process::Pid;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub struct Namespace {
    network: OwnedFd,
    /// The user namespace that owns it. Having made that, we have every right in it.
    owner: OwnedFd,
}

impl Namespace {
    pub fn of(process: Pid) -> io::Result<Arc<Self>> {
        let network = OwnedFd::from(File::open(format!("/proc/{}/ns/net", process.as_raw_nonzero()))?);
        #[allow(unsafe_code)]
        // SAFETY: this request takes no argument, and gives a new descriptor that nothing else owns.
        let owner = unsafe {
            match libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS) {
                -1 => return Err(io::Error::last_os_error()),
                owner => OwnedFd::from_raw_fd(owner),
            }
        };
        Ok(Arc::new(Self { network, owner }))
    }

    /// A socket that is fit for `address`, and does not block.
    pub fn socket(self: &Arc<Self>, address: SocketAddr) -> io::Result<OwnedFd> {
        /// How the child ends without running any program.
        const DONE: Errno = Errno::CANCELED;
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let ((ours, theirs), namespace) = (UnixDatagram::pair()?, self.clone());
        // Only a process with one thread can enter a user namespace, so a child makes the socket and sends it back.
        let make = move || {
            move_into_link_name_space(namespace.owner.as_fd(), Some(LinkNameSpaceType::User))?;
            move_into_link_name_space(namespace.network.as_fd(), Some(LinkNameSpaceType::Network))?;
            let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
            let (sent, mut space) = ([socket.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&sent));
            net::sendmsg(&theirs, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty())?;
            Err(DONE.into())
        };
        #[allow(unsafe_code)]
        // SAFETY: `make` makes only system calls that are safe between fork and exec, and allocates nothing.
        let ended = unsafe { Command::new("/").pre_exec(make).status() };
        if ended.as_ref().err().and_then(Errno::from_io_error) != Some(DONE) {
            ended?;
        }

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = net::RecvFlags::CMSG_CLOEXEC | net::RecvFlags::DONTWAIT;
        net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut sockets)) => sockets.next(),
            _ => None,
        }
        .ok_or(Errno::MFILE.into())
    }

    pub fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        // Bubblewrap may not have raised the loopback yet.
        sockopt::set_ip_freebind(&socket, true)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, 1024)?;
        Ok(socket.into())
    }
}
