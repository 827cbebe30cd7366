//! The resolver. It forwards nothing: a granted name gets a made-up address, by which its connections are known.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use parking_lot::Mutex;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpStream, UnixDatagram};
use url::Host;

use super::Network;
use crate::grants::Reach;

pub(super) const QUERY_BYTES: usize = 1_232;
/// Some servers refuse a name whose address is not public, so a name that must lead to one gets one that looks so.
/// No packet for it leaves the sandbox.
const PUBLIC: Ipv4Addr = Ipv4Addr::new(11, 64, 0, 0);
const PRIVATE: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 0);
/// Names that are remembered. Past it, the oldest gives up its address.
const NAMES: usize = 4_096;

#[derive(Default)]
pub(super) struct Names(Mutex<(Vec<String>, usize)>);

impl Names {
    fn address_of(&self, name: &str, reach: Reach) -> Ipv4Addr {
        let (names, given) = &mut *self.0.lock();
        let index = names.iter().position(|known| known == name).unwrap_or_else(|| {
            let index = *given % NAMES;
            *given += 1;
            names.resize(names.len().max(index + 1), String::new());
            names[index] = name.into();
            index
        });
        let first = if reach == Reach::Public { PUBLIC } else { PRIVATE };
        Ipv4Addr::from_bits(first.to_bits() + 1 + index as u32)
    }

    /// The name that was given this address, or else the address.
    pub(super) fn host_at(&self, address: IpAddr) -> Host {
        let address = match address {
            IpAddr::V4(address) => address,
            IpAddr::V6(address) => return Host::Ipv6(address),
        };
        let names = &self.0.lock().0;
        let name_from = |first: Ipv4Addr| names.get(address.to_bits().checked_sub(first.to_bits() + 1)? as usize);
        name_from(PUBLIC).or(name_from(PRIVATE)).map_or(Host::Ipv4(address), |name| Host::Domain(name.clone()))
    }
}

impl Network {
    fn address_for(&self, name: &str) -> Option<Ipv4Addr> {
        if name == "localhost" || rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        Some(self.names.address_of(name, self.grants.check_name(name)?))
    }

    pub(super) fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(
            PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE,
        );
        reply.questions.push(question.clone());
        let name = question.qname.to_string().to_ascii_lowercase();
        // Nobody could grant a look-up from an address to its name.
        match Some(name).filter(|name| !name.ends_with(".arpa")).and_then(|name| self.address_for(&name)) {
            None => *reply.rcode_mut() = RCODE::NameError,
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    60,
                    RData::A(address.into()),
                ));
            }
            Some(_) => {}
        }
        reply.build_bytes_vec().ok()
    }

    /// DNS over TCP, where each message follows its length.
    pub(super) async fn resolve_over(&self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut query = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut query).await?;
            let answer = self.answer(&query).ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat()).await?;
        }
    }

    pub(in crate::confine::linux) async fn resolve_for(&self, socket: UnixDatagram) -> io::Result<()> {
        let mut query = [0; QUERY_BYTES];
        loop {
            let length = socket.recv(&mut query).await?;
            socket.send(&self.answer(&query[..length]).ok_or(io::ErrorKind::InvalidData)?).await?;
        }
    }
}
