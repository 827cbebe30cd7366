//! An application that serves a home's tools beside its own routes, to its own users, and watches
//! the calls. Run it with `APP_KEY=… cargo run --example embed`, after `toolcell init`.
#![expect(clippy::print_stderr, reason = "an example prints")]

use axum::Router;
use axum::http::request::Parts;
use axum::routing::get;
use sha2::{Digest, Sha256};
use toolcell::{Authenticator, Caller, Code, Failure, Mount, Runtime};

/// Stands for the application's sessions. Hashes are compared, so timing tells nothing of the key.
struct ApiKey(String);

impl Authenticator for ApiKey {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Failure> {
        match request.headers.get("x-api-key") {
            None => Ok(Caller::anonymous()),
            Some(key) if Sha256::digest(key) == Sha256::digest(&self.0) => Ok(Caller::local().with_tenant("acme")),
            Some(_) => Err(Failure::new(Code::Unauthenticated, "the API key is wrong.")),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let key = std::env::var("APP_KEY").map_err(|_| "set APP_KEY")?;
    let runtime = Runtime::builder()
        .on_call(|call| eprintln!("{:?} by {:?}: {} in {:?}", call.tool, call.account, call.status(), call.duration))
        .build()
        .await?;

    let mount = Mount::new().path("/agents/mcp").discovery_path("/agents").stateless(true).discovery_auth(true);
    let app = Router::new()
        .route("/", get(async || "my application"))
        .merge(runtime.router(mount.authenticator(ApiKey(key))));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    eprintln!("MCP is at http://127.0.0.1:3000/agents/mcp");
    tokio::select! {
        served = axum::serve(listener, app).into_future() => served?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(runtime.shutdown().await?)
}
