//! The network grant: wasi:http requests, checked against the policy and sent by the host.

mod mocks;
mod request;
mod response;

pub(crate) use mocks::{HttpMock, HttpMocks};
pub(super) use request::{Network, Outbound};
