//! Sockets on the machine's own network. The process never connects one: it is handed one that leads to Toolcell.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd as _;
use std::os::unix::fs::MetadataExt as _;
use std::{fs, io};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::{Broker, Syscall, Verdict};
use crate::confine::linux::network::DNS_PORT;

fn address_in(bytes: &[u8]) -> Option<SocketAddr> {
    let ip = match u16::from_ne_bytes(*bytes.first_chunk()?).into() {
        libc::AF_INET => IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?)))
}

/// Two ends of a TCP connection, since clients set TCP's options on theirs.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let theirs = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Any process of the machine could have connected first.
        let (ours, peer) = listener.accept()?;
        if peer == theirs.local_addr()? {
            return Ok((ours, theirs));
        }
    }
}

impl Broker {
    pub(super) fn connect(&self, call: &Syscall<'_>) -> io::Result<Verdict> {
        let fd = call.args[0] as u32;
        let destination =
            address_in(&call.read(call.args[1], size_of::<libc::sockaddr_in6>())?).ok_or(Errno::ACCESS)?;
        if self.datagram_sockets.lock().contains(&fs::metadata(call.link_to(call.args[0]))?.ino()) {
            return if destination.port() == DNS_PORT { Ok(Verdict::Return(0)) } else { Err(Errno::NETUNREACH.into()) };
        }
        let about = fs::read_to_string(call.in_proc(format_args!("fdinfo/{fd}")))?;
        let flags = about.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        let flags = flags.ok_or(Errno::BADF)?;
        let route = self.network.route(destination).ok_or(Errno::CONNREFUSED)?;
        let (ours, theirs) = tcp_pair()?;
        theirs.set_nodelay(true)?;
        theirs.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        ours.set_nonblocking(true)?;
        self.network.serve(tokio::net::TcpStream::from_std(ours)?, route);
        call.notifications.give(call.id, theirs.as_fd(), Some(fd), flags & libc::O_CLOEXEC != 0)?;
        Ok(Verdict::Return(0))
    }

    /// A real UDP socket could send anywhere. Whatever is sent on this one is taken for a DNS query.
    pub(super) fn open_datagram_socket(&self, call: &Syscall<'_>) -> io::Result<Verdict> {
        let flags = call.args[1] as i32;
        let room = self.network.reserve().ok_or(Errno::MFILE)?;
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        rustix::io::ioctl_fionbio(&theirs, flags & libc::SOCK_NONBLOCK != 0)?;
        let inode = rustix::fs::fstat(&theirs)?.st_ino;
        let ours = tokio::net::UnixDatagram::from_std(ours.into())?;
        let network = self.network.clone();
        let open = self.datagram_sockets.clone();
        open.lock().insert(inode);
        self.network.spawn(async move {
            let _ = network.resolve_for(ours).await;
            open.lock().remove(&inode);
            drop(room);
        });
        call.notifications.give(call.id, theirs.as_fd(), None, flags & libc::SOCK_CLOEXEC != 0).map(Verdict::Return)
    }
}
