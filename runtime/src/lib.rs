//! Toolcell runs tools that nobody has vetted, as WebAssembly components or confined processes, each under a
//! policy, and serves them to agents over MCP and HTTP.
//!
//! Most people use the `toolcell` binary. This library puts the same gate into an application:
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let runtime = toolcell::Runtime::builder().home("/var/lib/toolcell").build().await?;
//! let app: axum::Router = axum::Router::new().merge(runtime.router(toolcell::Mount::new()));
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?;
//! runtime.shutdown().await?;
//! # Ok(())
//! # }
//! ```

#![cfg_attr(test, allow(clippy::unwrap_used, reason = "in a fuzz target a panic is a finding"))]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "only Linux confines processes"))]

mod admin;
mod approvals;
mod audit;
mod authoring;
mod billing;
mod budgets;
mod catalog;
mod clients;
mod config;
mod confine;
mod doors;
mod gate;
mod grants;
mod host;
mod identity;
mod lines;
mod model;
mod overlay;
mod platform;
mod provider;
mod registry;
mod schema;
mod store;
mod tasks;
mod telemetry;
mod transfer;

pub use audit::CallEvent;
#[doc(hidden)]
pub use doors::cli::run_cli;
pub use doors::http::{Authenticator, Mount};
pub use doors::library::{Builder, Error, Runtime};
pub use doors::testing;
pub use model::{Caller, Code, Door, Failure, Outcome, Output};
