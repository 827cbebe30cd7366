//! The socket between Toolcell and a launcher. Each message may carry descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use serde::{Deserialize, Serialize};

use crate::model::limits;

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// With a TCP listener inside the sandbox.
    Listener,
    /// With the socket that its DNS queries reach.
    Resolver,
    /// With a socket that is shown each refused connection.
    Refusals,
    /// With the descriptor on which seccomp asks.
    Notifications {
        group: i32,
    },
    /// Toolcell's one message is this too, with the plan and the program's input.
    Started,
    Failed(String),
}

pub(super) struct Control(pub OwnedFd);

impl Control {
    /// Toolcell's end, which waits no longer than `patience`, and the launcher's.
    pub(super) fn pair(patience: Duration) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&ours, Timeout::Recv, Some(patience))?;
        Ok((Self(ours), theirs))
    }

    pub(super) fn send(&self, report: &Report, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(fds));
        let text = serde_json::to_vec(report)?;
        retry_on_intr(|| sendmsg(&self.0, &[IoSlice::new(&text)], &mut rights, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// `None` once the other end has closed.
    pub(super) fn receive(&self) -> io::Result<Option<(Report, Vec<OwnedFd>)>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let mut text = vec![0; 64 * limits::KIB];
        let receive = || recvmsg(&self.0, &mut [IoSliceMut::new(&mut text)], &mut rights, RecvFlags::CMSG_CLOEXEC);
        let length = retry_on_intr(receive)?.bytes;
        let mut fds = Vec::new();
        for message in rights.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                fds.extend(received);
            }
        }
        Ok(if length == 0 { None } else { Some((serde_json::from_slice(&text[..length])?, fds)) })
    }
}
