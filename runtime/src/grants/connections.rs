//! Which names a process may resolve, and where it may connect.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use url::Host;

use super::{CallGrants, hints};
use crate::config::SocketGrant;

/// Which addresses a name may lead to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Public,
    Any,
}

pub(crate) enum Connection {
    /// Each request on it is still to be checked.
    Web,
    Socket(SocketGrant),
}

/// A connection to this machine does not tell by which of its names it was made.
fn aliases(host: &Host) -> Vec<Host<&str>> {
    let own = [Host::Domain("localhost"), Host::Ipv4(Ipv4Addr::LOCALHOST), Host::Ipv6(Ipv6Addr::LOCALHOST)];
    match host {
        _ if own.iter().any(|alias| host == alias) => own.into(),
        Host::Domain(name) => vec![Host::Domain(name)],
        Host::Ipv4(address) => vec![Host::Ipv4(*address)],
        Host::Ipv6(address) => vec![Host::Ipv6(*address)],
    }
}

impl CallGrants {
    pub(crate) fn granted_ports(&self) -> BTreeSet<u16> {
        let of_urls = self.granted.network.iter().filter_map(|grant| grant.rule.port());
        of_urls.chain(self.granted.sockets.iter().map(|grant| grant.port)).collect()
    }

    /// `name` is in lower case.
    pub(crate) fn check_name(&self, name: &str) -> Option<Reach> {
        let host = Host::Domain(name);
        let of_urls = self.granted.network.iter().filter(|grant| grant.rule.covers_host(&host));
        let of_urls = of_urls.map(|grant| if grant.private { Reach::Any } else { Reach::Public });
        let reach =
            of_urls.chain(self.granted.sockets.iter().filter(|grant| grant.host == host).map(|_| Reach::Any)).max();
        if reach.is_none() {
            self.note_denied("resolve", name, || hints::name(&self.capability, name));
        }
        reach
    }

    pub(crate) fn check_connection(&self, host: &Host, port: u16) -> Option<Connection> {
        let aliases = aliases(host);
        let target = format!("{host}:{port}");
        let is_meant = |grant: &&SocketGrant| grant.port == port && aliases.iter().any(|alias| grant.host == *alias);
        if let Some(grant) = self.granted.sockets.iter().find(is_meant) {
            self.note_granted("connect", &target);
            return Some(Connection::Socket(grant.clone()));
        }
        let mut on_port = self.granted.network.iter().filter(|grant| grant.rule.port() == Some(port));
        if on_port.any(|grant| aliases.iter().any(|alias| grant.rule.covers_host(alias))) {
            return Some(Connection::Web);
        }
        self.note_denied("connect", &target, || hints::connection(&self.capability, &host.to_string(), port));
        None
    }
}
