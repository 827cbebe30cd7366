//! Toolcell runs tools that nobody has vetted as WebAssembly components, each under a policy, and
//! serves them to agents over MCP and HTTP.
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

mod authoring;
mod catalog;
mod cli;
mod clients;
mod config;
mod gate;
mod http;
mod lines;
mod mcp;
mod model;
mod oauth;
mod page;
mod platform;
mod registry;
mod runtime;
mod sandbox;
mod schema;
mod store;
mod telemetry;
pub mod testing;
mod transfer;
mod upstream;

#[doc(hidden)]
pub use cli::run_cli;
pub use gate::CallEvent;
pub use http::{Authenticator, Mount};
pub use model::{Caller, Code, Door, Failure, Outcome, Output};
pub use runtime::{Builder, Error, Runtime};
