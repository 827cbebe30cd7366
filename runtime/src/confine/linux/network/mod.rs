//! The only network that a confined process has. Its DNS queries and its connections all end here.

mod authority;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod names;
mod proxy;
mod websocket;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Host;

use self::authority::Authority;
use self::names::Names;
use crate::confine::Confiner;
use crate::grants::{CallGrants, Clients, Connection};
use crate::model::{Hold, limits};

pub(super) const DNS_PORT: u16 = 53;

pub(super) struct Network {
    grants: Arc<CallGrants>,
    clients: Arc<Clients>,
    names: Names,
    /// `None` unless an HTTPS address is granted.
    authority: Option<Authority>,
    connections: Hold,
    stop: CancellationToken,
}

/// What is to become of a connection.
pub(super) struct Route {
    /// `None` for the resolver.
    allowed: Option<Connection>,
    host: Host,
    _room: Hold,
}

fn udp_socket(fd: OwnedFd) -> io::Result<UdpSocket> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    UdpSocket::from_std(fd.into())
}

impl Network {
    /// Dropping the guard cuts every connection.
    pub(super) fn new(grants: Arc<CallGrants>, confiner: &Confiner) -> Result<(Arc<Self>, DropGuard)> {
        let authority =
            grants.granted.network.iter().any(|grant| grant.rule.is_https()).then(Authority::new).transpose()?;
        let connections = confiner.connections.hold((&grants.capability, &grants.caller.tenant));
        let clients = confiner.clients.clone();
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        Ok((Arc::new(Self { grants, clients, names: Names::default(), authority, connections, stop }), guard))
    }

    pub(super) fn authority_pem(&self) -> Option<String> {
        self.authority.as_ref().map(Authority::pem)
    }

    pub(super) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move { drop(work.await) }));
    }

    /// Room for one more connection.
    pub(super) fn reserve(&self) -> Option<Hold> {
        let mut room = self.connections.sibling();
        if room.try_grow(1) {
            return Some(room);
        }
        self.grants.note_denied("connect", "one more", || "it has too many connections open".into());
        None
    }

    /// `None`, with a note in the audit, unless the process may connect there.
    pub(super) fn route(&self, destination: SocketAddr) -> Option<Route> {
        let host = self.names.host_at(destination.ip());
        let allowed = match destination.port() {
            DNS_PORT => None,
            port => Some(self.grants.check_connection(&host, port)?),
        };
        Some(Route { allowed, host, _room: self.reserve()? })
    }

    pub(super) fn serve(self: &Arc<Self>, mut stream: TcpStream, route: Route) {
        let network = self.clone();
        self.spawn(async move {
            let Route { allowed, host, _room } = route;
            stream.set_nodelay(true)?;
            match allowed {
                None => network.resolve_over(stream).await,
                Some(Connection::Web) => network.serve_web(stream, &host, _room).await,
                Some(Connection::Socket(grant)) => {
                    let address = grant.address();
                    let mut server = tokio::time::timeout(limits::CONNECT_TIME, TcpStream::connect(&address)).await??;
                    server.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut stream, &mut server).await.map(drop)
                }
            }
        });
    }

    pub(super) fn accept_on(self: &Arc<Self>, listener: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        let listener = TcpListener::from_std(listener.into())?;
        let network = self.clone();
        self.spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // This process is out of descriptors.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                if let Some(route) = stream.local_addr().ok().and_then(|destination| network.route(destination)) {
                    network.serve(stream, route);
                }
            }
        });
        Ok(())
    }

    pub(super) fn resolve_on(self: &Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let socket = udp_socket(socket)?;
        let network = self.clone();
        self.spawn(async move {
            let mut query = [0; names::QUERY_BYTES];
            while let Ok((length, asker)) = socket.recv_from(&mut query).await {
                if let Some(answer) = network.answer(&query[..length]) {
                    let _ = socket.send_to(&answer, asker).await;
                }
            }
        });
        Ok(())
    }

    /// Nothing listens on a port that is not granted, so only the kernel's refusal tells that it was tried.
    pub(super) fn note_refusals_on(self: &Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let socket = udp_socket(socket)?;
        let network = self.clone();
        let sender_of = |packet: &[u8]| {
            let address = Ipv4Addr::from(*packet.get(12..)?.first_chunk::<4>()?);
            let tcp = packet.get(4 * usize::from(packet.first()? & 0xf)..)?;
            Some(SocketAddr::from((address, u16::from_be_bytes(*tcp.first_chunk()?))))
        };
        self.spawn(async move {
            let mut packet = [0; 64];
            while let Ok(length) = socket.recv(&mut packet).await {
                sender_of(&packet[..length]).and_then(|destination| network.route(destination));
            }
        });
        Ok(())
    }
}
