//! The HTTP door: its checks, its plain routes, and the server that carries them and MCP.

mod authenticate;
mod body;
mod connections;
pub(crate) mod console;
mod guard;
mod operations;
mod pages;
mod pair;
mod peer;
mod plain;
mod reply;
mod routes;
mod server;
mod state;
mod tasks;
mod tls;
mod write_timeout;

pub use authenticate::Authenticator;
pub(crate) use reply::outcome_body;
pub use routes::Mount;
pub(crate) use routes::{all_routes, router};
pub(crate) use server::serve;
pub(crate) use tls::Tls;
