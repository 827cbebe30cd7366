//! Where a person reaches the console, and where an agent pairs.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Gate;
use crate::store::{Address, StoreError};

/// Serves the console on loopback, and returns its address. A door supplies it.
pub(crate) type ConsoleOpener = fn(Arc<Gate>) -> BoxFuture<'static, std::io::Result<String>>;

impl Gate {
    /// The origin that serves HTTP: this process's own, else another's.
    pub(super) async fn server_address(&self) -> Result<Option<String>, StoreError> {
        match self.origin.get() {
            Some(own) => Ok(Some(own.clone())),
            None => self.store.announced(Address::Server).await,
        }
    }

    /// The console's address: this process's own, opened now if need be, else another's.
    pub(crate) async fn console_address(self: &Arc<Self>) -> Option<String> {
        let Some(open) = self.console_opener else {
            return self.store.announced(Address::Console).await.ok().flatten();
        };
        let opening = async || {
            let url = open(self.clone())
                .await
                .inspect_err(|error| tracing::warn!("cannot open the page for approvals: {error}"))?;
            let _ = self.store.announce(Address::Console, &url).await;
            std::io::Result::Ok(url)
        };
        self.own_console.get_or_try_init(opening).await.ok().cloned()
    }

    /// Says that this process serves HTTP, and so the console, at this origin.
    pub(crate) async fn serves_at(&self, origin: String) {
        let console = format!("{origin}/console");
        let _ = tokio::join!(
            self.store.announce(Address::Console, &console),
            self.store.announce(Address::Server, &origin)
        );
        let _ = (self.own_console.set(console), self.origin.set(origin));
    }
}
