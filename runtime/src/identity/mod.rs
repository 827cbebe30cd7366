//! Who a credential or a console session stands for, and where people and agents reach this home.

mod addresses;
mod credentials;
mod loopback;
pub(crate) mod oauth;
mod sessions;

pub(crate) use addresses::Addresses;
pub(crate) use credentials::{Credential, Identity};
pub(crate) use loopback::{KEEP_COMMAND, Loopback, keep_port, realm_at};
pub(crate) use sessions::Sessions;
