//! Components in OCI registries. A server's word counts for nothing:
//! every size and wait has a limit, and every digest is checked.

mod artifact;
mod client;
mod credentials;
mod reference;
mod signature;

pub(crate) use client::Registry;
pub(crate) use reference::Reference;
pub(crate) use signature::TrustedKeys;
