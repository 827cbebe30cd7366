//! Components from elsewhere: OCI registries and web addresses. A server's word counts for nothing:
//! every size and wait has a limit, and every digest is checked.

mod artifact;
mod client;
mod reference;
mod signature;
mod transfer;

pub(crate) use client::Registry;
pub(crate) use reference::Reference;
pub(crate) use signature::TrustedKeys;
pub(crate) use transfer::{Progress, download};
