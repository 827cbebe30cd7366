//! The configuration files of MCP clients: where they are, what their entries mean, and changing them.

mod dialect;
mod edit;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod known;
mod permissions;
mod restrictions;
mod runners;
mod start;

pub(crate) use dialect::{Dialect, literal};
pub(crate) use edit::Entry;
pub(crate) use file::{ClientFile, ListedServer};
pub(crate) use known::Client;
pub(crate) use permissions::Permission;
pub(crate) use restrictions::{ClientRules, Restriction, ToolRules};
pub(crate) use start::{Process, Start, starts_with_dot};
