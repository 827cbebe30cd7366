//! The network grant: wasi:http requests, checked against the policy and sent by the host.

mod clients;
mod request;
mod response;

pub(super) use clients::Clients;
pub(super) use request::Network;
