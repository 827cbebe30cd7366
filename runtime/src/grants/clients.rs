//! Connection pools. The one for public hosts resolves names itself and refuses any other address,
//! so the address that was checked is the one connected to.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Client;
use tokio::sync::OnceCell;

use super::network::PublicOnly;
use crate::model::limits;

/// Built on first use, since reading the system's certificates takes a while. The pools are apart,
/// so that a connection to a private address is never reused under another grant.
#[derive(Default)]
pub(crate) struct Clients {
    public: OnceCell<Client>,
    private: OnceCell<Client>,
}

impl Clients {
    pub(crate) async fn get(&self, private: bool) -> anyhow::Result<&Client> {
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
