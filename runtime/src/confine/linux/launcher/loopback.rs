//! A network of the process's own. Every IPv4 address in it is local, and the sockets that listen there are Toolcell's.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd as _, OwnedFd};

use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use crate::confine::linux::control::{Control, Report};
use crate::confine::linux::plan::Plan;

/// The index of the loopback interface.
const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
/// A resolver offers no IPv4 address to a machine that has none beside loopback's. This one is reserved for examples.
const OWN_ADDRESS: [u8; 4] = [192, 0, 2, 1];

/// Sends one rtnetlink request, and waits for the kernel's verdict.
fn ask(kernel: &OwnedFd, kind: u16, flags: i32, parts: &[&[u8]]) -> io::Result<()> {
    let body = parts.concat();
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let length = (16 + body.len() as u32).to_ne_bytes();
    send(
        kernel,
        &[&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat(),
        SendFlags::empty(),
    )?;
    let mut answer = [0; 256];
    recv(kernel, &mut answer, RecvFlags::empty())?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

fn attribute(kind: u16, value: [u8; 4]) -> Vec<u8> {
    [&8_u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat()
}

fn route_everything_here() -> io::Result<()> {
    let kernel = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let ipv4 = libc::AF_INET as u8;
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // ip link set lo up
    ask(&kernel, libc::RTM_NEWLINK, 0, &[&[0; 4], &LOOPBACK, &up, &up])?;
    // ip address add 192.0.2.1/32 dev lo
    let address = attribute(libc::IFA_LOCAL, OWN_ADDRESS);
    ask(&kernel, libc::RTM_NEWADDR, libc::NLM_F_CREATE, &[&[ipv4, 32, 0, 0], &LOOPBACK, &address])?;
    // ip route add local 0.0.0.0/0 dev lo
    let route = [ipv4, 0, 0, 0, libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    ask(&kernel, libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &[&route, &[0; 4], &attribute(libc::RTA_OIF, LOOPBACK)])
}

/// A socket that gets the packets with which the kernel refuses a connection: RST and ACK, with sequence number 0.
fn refusals() -> io::Result<Socket> {
    let step = |code: u32, skip_unless: u8, operand| SockFilter::new(code as u16, 0, skip_unless, operand);
    let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?;
    socket.attach_filter(&[
        // The length of the IP header, and after that header the flags and the sequence number.
        step(BPF_LDX | BPF_B | BPF_MSH, 0, 0),
        step(BPF_LD | BPF_B | BPF_IND, 0, 13),
        step(BPF_JMP | BPF_JEQ, 3, 0x14),
        step(BPF_LD | BPF_W | BPF_IND, 0, 4),
        step(BPF_JMP | BPF_JEQ, 1, 0),
        step(BPF_RET, 0, 64),
        step(BPF_RET, 0, 0),
    ])?;
    Ok(socket)
}

pub(super) fn open(plan: &Plan, control: &Control) -> io::Result<()> {
    route_everything_here()?;
    control.send(&Report::Resolver, &[UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?.as_fd()])?;
    control.send(&Report::Refusals, &[refusals()?.as_fd()])?;
    for &port in &plan.ports {
        control.send(&Report::Listener, &[TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?.as_fd()])?;
        // A machine may have no IPv6.
        if let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
            control.send(&Report::Listener, &[listener.as_fd()])?;
        }
    }
    Ok(())
}
