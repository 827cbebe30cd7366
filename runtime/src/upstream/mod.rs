//! Other MCP servers behind the gate, and the client side of MCP that `bridge` shares with them.
//!
//! Messages stay raw JSON here: a schema's digest is of what was sent, content passes whole, and
//! every size and wait has a limit of ours.

mod call;
mod child;
mod link;
mod offer;
mod others;
mod session;
mod supervisor;
mod web;

pub(crate) use link::{Fault, Notify};
pub(crate) use offer::{Offer, Offered};
pub(crate) use session::Session;
pub(crate) use supervisor::Upstream;
pub(crate) use web::Web;
