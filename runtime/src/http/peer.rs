//! Where a request came from, and how many connections each address holds.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use http::HeaderMap;
use parking_lot::Mutex;

use crate::config::Network;

/// The address at the other end of the connection.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub IpAddr);

fn is_among(address: IpAddr, proxies: &[Network]) -> bool {
    proxies.iter().any(|proxy| proxy.0.contains(&address.to_canonical()))
}

/// Some proxies add the port.
fn forwarded_address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip())).ok()
}

/// What limits are counted by. One host often has a whole IPv6 /64.
pub(super) fn host(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Peer {
    /// The client's address. Each proxy adds the one that it saw to `X-Forwarded-For`, so that is
    /// believed from its end, for as long as it is a trusted proxy that speaks.
    pub(super) fn client(self, headers: &HeaderMap, proxies: &[Network]) -> IpAddr {
        let mut forwarded =
            headers.get_all("x-forwarded-for").iter().flat_map(|all| all.as_bytes().split(|byte| *byte == b',')).rev();
        let mut address = self.0;
        while is_among(address, proxies)
            && let Some(before) = forwarded.next().and_then(forwarded_address)
        {
            address = before;
        }
        address
    }
}

#[derive(Clone, Default)]
pub(super) struct Connections(Arc<Mutex<HashMap<IpAddr, u32>>>);

pub(super) struct Counted(Connections, IpAddr);

impl Connections {
    /// `None` if the address holds `most` already. A trusted proxy speaks for many, and has no limit.
    pub(super) fn admit(&self, address: IpAddr, most: Option<u32>, proxies: &[Network]) -> Option<Counted> {
        let (mut all, host) = (self.0.lock(), host(address));
        let held = all.entry(host).or_default();
        (most.is_none_or(|most| *held < most) || is_among(address, proxies)).then(|| {
            *held += 1;
            Counted(self.clone(), host)
        })
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut all = self.0.0.lock();
        match all.get_mut(&self.1) {
            Some(held) if *held > 1 => *held -= 1,
            _ => drop(all.remove(&self.1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_ipv6_network_is_one_address() {
        let connections = Connections::default();
        let held = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"]
            .map(|address| connections.admit(address.parse().unwrap(), Some(1), &[]));
        assert_eq!(held.each_ref().map(Option::is_some), [true, false, true]);
    }

    #[test]
    fn only_a_trusted_proxy_is_believed() {
        let proxies = ["10.0.0.0/8", "::1"].map(|text| Network::try_from(text.to_owned()).unwrap());
        let client = |peer: &str, forwarded: &str| {
            let headers =
                HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), forwarded.as_bytes().try_into().unwrap())]);
            Peer(peer.parse().unwrap()).client(&headers, &proxies).to_string()
        };
        assert_eq!(client("192.0.2.1", "192.0.2.9"), "192.0.2.1");
        assert_eq!(client("::ffff:10.0.0.1", "192.0.2.9, 192.0.2.7, 10.1.1.1"), "192.0.2.7");
        assert_eq!(client("::1", "192.0.2.9, unknown"), "::1");
        assert_eq!(client("::1", "é, 192.0.2.9:4711, [::1]:80"), "192.0.2.9");
    }
}
