//! Other MCP servers behind the gate, and the client side of MCP that `bridge` shares with them.
//!
//! Messages stay raw JSON here: a schema's digest is of what was sent, content passes whole, and
//! every size and wait has a limit of ours.

mod call;
mod child;
mod definitions;
mod events;
mod first_seen;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod link;
mod load;
mod login;
mod package;
mod pool;
mod questions;
mod resources;
mod running;
mod server;
mod session;
mod supervisor;
mod target;
mod tool_list;
mod web;

pub(crate) use definitions::{read_definitions, write_definitions};
pub(crate) use link::{LinkError, Notify};
pub(crate) use load::load;
pub(crate) use login::{Login, LoginOptions};
pub(crate) use package::{Installation, PACKAGE_PLACE};
pub(crate) use running::Running;
pub(crate) use server::Server;
use session::Session;
use supervisor::Upstream;
pub(crate) use tool_list::{Offered, ToolList};
pub(crate) use web::Web;
