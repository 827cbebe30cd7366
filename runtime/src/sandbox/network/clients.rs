//! Connection pools. The one for public hosts resolves names itself and refuses any other address,
//! so the address that was checked is the one connected to.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::OnceCell;

use crate::config::is_public;
use crate::model::{Rehearsal, limits};

#[derive(Debug, thiserror::Error)]
#[error("the name leads to an address that is not public")]
pub(super) struct NotPublic;

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|address| is_public(address.ip())) {
                return Err(NotPublic.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// Built on first use, since reading the system's certificates takes a while. The pools are apart,
/// so that a connection to a private address is never reused under another grant.
pub(in crate::sandbox) struct Clients {
    public: OnceCell<Client>,
    private: OnceCell<Client>,
    /// In a test, this answers every request, and none is sent.
    pub(super) rehearsal: Option<Arc<Rehearsal>>,
}

impl Clients {
    pub(in crate::sandbox) fn new(rehearsal: Option<Arc<Rehearsal>>) -> Self {
        Self { public: OnceCell::new(), private: OnceCell::new(), rehearsal }
    }

    pub(super) async fn get(&self, private: bool) -> anyhow::Result<&Client> {
        let build = move || {
            crate::platform::choose_tls_provider();
            // A proxy would resolve names unchecked. A redirect goes back to the guest, whose next
            // request is checked like any other.
            let builder = Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(limits::CONNECT_TIME);
            let builder = builder.pool_max_idle_per_host(32).pool_idle_timeout(Duration::from_secs(15));
            if private { builder } else { builder.dns_resolver(Arc::new(PublicOnly)) }.build()
        };
        let cell = if private { &self.private } else { &self.public };
        cell.get_or_try_init(async || Ok(tokio::task::spawn_blocking(build).await??)).await
    }
}
