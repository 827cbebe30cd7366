//! Sending a tool's request, straight or through the outbound proxy, to no other address than its grant allows.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, Result};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::{Client, Request, Response};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::AllowedRequest;
use super::network::{NotPublic, PublicOnly, public_addresses};
use super::tunnel::Tunnels;
use crate::config::is_loopback;
use crate::model::limits;

/// `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, as reqwest reads them.
static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

fn proxy_for(url: &Url) -> Option<Intercept> {
    let host = url.host_str().filter(|host| !is_loopback(host))?;
    PROXIES.intercept(&format!("{}://{host}", url.scheme()).parse().ok()?)
}

#[derive(Clone, Copy)]
enum Pool {
    /// It resolves names itself, and connects only to public addresses.
    Public,
    Private,
    Proxied,
}

/// Built on first use, since reading the system's certificates takes a while. The pools are apart,
/// so that a connection to a private address is never reused under another grant.
#[derive(Default)]
pub(crate) struct Clients {
    pools: [OnceCell<Client>; 3],
    tunnels: Tunnels,
}

impl Clients {
    async fn pool(&self, pool: Pool) -> Result<&Client> {
        let build = move || {
            crate::platform::choose_tls_provider();
            // A redirect goes back to the guest, whose next request is checked like any other.
            let builder =
                Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(limits::CONNECT_TIME);
            let builder = builder.pool_max_idle_per_host(32).pool_idle_timeout(Duration::from_secs(15));
            match pool {
                Pool::Public => builder.no_proxy().dns_resolver(Arc::new(PublicOnly)),
                Pool::Private => builder.no_proxy(),
                Pool::Proxied => builder,
            }
            .build()
        };
        let building = async || anyhow::Ok(tokio::task::spawn_blocking(build).await??);
        let built = self.pools[pool as usize].get_or_try_init(building).await;
        built.inspect_err(|error| tracing::warn!("cannot make outbound requests: {error:#}"))
    }

    /// Fails with [`NotPublic`] among its causes if the host is not known to be where the grant allows.
    pub(crate) async fn send(
        &self,
        AllowedRequest { url, grant, .. }: &AllowedRequest,
        request: Request,
    ) -> Result<Response> {
        let pool = match (proxy_for(url), url.host()) {
            (None, _) if grant.private => Pool::Private,
            (None, _) => Pool::Public,
            (Some(proxy), Some(Host::Domain(name))) if !grant.private => {
                // What only the proxy can resolve may be anywhere.
                let found = public_addresses(name).await.map_err(|_| NotPublic)?;
                // Proxies filter by name, so one that the operator chose is kept: TLS ties the server to it.
                // Any other could lead elsewhere by the time that the proxy resolves it.
                if url.scheme() != "https" || !grant.rule.names_one_host() {
                    let address = found.iter().min_by_key(|address| address.is_ipv6()).context("it has no address")?;
                    let address = SocketAddr::new(address.ip(), url.port_or_known_default().unwrap_or_default());
                    return Box::pin(self.tunnels.send(&proxy, address, request)).await;
                }
                Pool::Proxied
            }
            (Some(_), _) => Pool::Proxied,
        };
        Ok(self.pool(pool).await?.execute(request).await.map_err(reqwest::Error::without_url)?)
    }
}
