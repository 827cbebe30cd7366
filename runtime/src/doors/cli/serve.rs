//! `toolcell serve`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::ArgGroup;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::Context;
use super::context::own_view;
use crate::catalog::Scope;
use crate::catalog::View;
use crate::config::resolve;
use crate::doors::{http, mcp};
use crate::host::Host;
use crate::model::Door;
use crate::platform;

/// How long the last HTTP answers get to be written, once every call has ended.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Serve the tools to agents
#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("door").required(true).multiple(true).args(["stdio", "http"])),
    after_help = "Example:\n  toolcell serve --stdio\n  toolcell serve --http --port 8750"
)]
pub(super) struct Serve {
    /// MCP on stdin and stdout, as TOOLCELL_TOKEN or else as `local`; ends when stdin does
    #[arg(long)]
    stdio: bool,
    /// Offer three tools on stdio, which find and run all the others
    #[arg(long, requires = "stdio")]
    facade: bool,
    /// Take this for the folder that the client was started in
    #[arg(long, requires = "stdio", value_name = "DIR")]
    project: Option<PathBuf>,
    /// Leave out the capabilities whose `clients` are others
    #[arg(long, requires = "stdio", value_name = "NAME")]
    client: Option<String>,
    /// MCP at /mcp, and the plain HTTP routes
    #[arg(long)]
    http: bool,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, requires = "http")]
    host: Option<String>,
    /// The port to listen on; 0 picks a free one [default: 8750]
    #[arg(long, requires = "http")]
    port: Option<u16>,
}

impl Serve {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let stop = platform::stop_signal()?;
        let mut view =
            View { facade: self.facade, client: self.client.as_deref().map(Into::into), ..own_view(Door::Stdio) };
        if let Some(project) = &self.project {
            view.project = Some(resolve(&std::path::absolute(project)?).into());
        }
        let host = context.host(Scope::Watch).await?;
        let started = async {
            if self.stdio {
                let refused = |failure: &_| host.audit.record_refusal(view.door, None, failure);
                host.identity
                    .identify(&view.credential)
                    .await
                    .inspect_err(refused)
                    .context("TOOLCELL_TOKEN was refused")?;
            }
            if !self.http {
                return Ok(None);
            }
            host.catalog.snapshots.check_start().await?;
            self.listen(&host).await.map(Some)
        };
        let http = match started.await {
            Ok(http) => http,
            Err(error) => {
                let _ = host.close(Duration::ZERO).await;
                return Err(error);
            }
        };
        let mut refusal = None;
        let closed = if self.stdio {
            // A client cannot wait for the upstreams before its handshake, so a refusal comes after it.
            let refused = async {
                refusal = host.catalog.snapshots.check_start().await.err();
                if refusal.is_none() {
                    std::future::pending::<()>().await;
                }
            };
            let stop = async {
                tokio::select! { biased; () = refused => {}, () = stop => {} }
            };
            mcp::serve_lines(host.clone(), view, mcp::standard_streams(), stop, |grace| host.close(grace)).await
        } else {
            stop.await;
            host.close(host.settings.limits.grace.0).await
        };
        if let Some(http) = http {
            let _ = tokio::time::timeout(FLUSH_TIME, http).await;
        }
        refusal.map_or(Ok(()), Err)?;
        closed.context("the last audit records were not written")
    }

    async fn listen(&self, host: &Arc<Host>) -> Result<JoinHandle<()>> {
        let settings = &host.settings.http;
        let name = self.host.as_ref().unwrap_or(&settings.host).trim_matches(['[', ']']);
        let port = self.port.unwrap_or(settings.port);
        let tls = settings.tls_files(&host.home).map(http::Tls::new).transpose().context("cannot serve TLS")?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let listener = TcpListener::bind((name, port)).await;
        let listener = listener.map_err(|error| {
            anyhow::anyhow!("cannot listen on {name} port {port}: {error}\nhelp: choose another with --host or --port")
        })?;
        let address = listener.local_addr()?;
        let reachable =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        let origin = settings
            .public_url()
            .map_or_else(|| format!("{scheme}://{reachable}"), |url| url.origin().ascii_serialization());
        host.addresses.serves_at(origin).await;
        tracing::info!("listening on {scheme}://{address}");
        if !address.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "tokens reach {address} unencrypted; set `tls_cert` and `tls_key`, or put a proxy with TLS in front"
            );
        }
        Ok(tokio::spawn(http::serve(listener, tls, http::all_routes(host), host.clone())))
    }
}
