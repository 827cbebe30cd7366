//! Where a person reaches the console, and where an agent pairs.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::loopback::{Loopback, Place};
use crate::config::{Home, Settings};
use crate::store::{Store, StoreError};

/// How often a server looks whether the loopback console has sessions and nobody to serve them.
const STANDING_BY: Duration = Duration::from_secs(1);
/// How long opening it may take.
const OPENING: Duration = Duration::from_secs(3);

pub(crate) struct Addresses {
    store: Store,
    place: PathBuf,
    pub(super) has_public_url: bool,
    /// This process's own, if it serves HTTP.
    origin: OnceLock<String>,
    /// Whether this process would serve the loopback console.
    can_open: AtomicBool,
    wanted: Notify,
}

impl Addresses {
    pub(crate) fn new(home: &Home, settings: &Settings, store: Store) -> Self {
        Self {
            store,
            place: home.console(),
            has_public_url: settings.http.public_url().is_some(),
            origin: OnceLock::new(),
            can_open: AtomicBool::new(false),
            wanted: Notify::new(),
        }
    }

    pub(super) fn own_origin(&self) -> Option<&String> {
        self.origin.get()
    }

    /// The origin that serves HTTP: this process's own, else another's.
    pub(crate) async fn server(&self) -> Result<Option<String>, StoreError> {
        match self.origin.get() {
            Some(own) => Ok(Some(own.clone())),
            None => self.store.announced().await,
        }
    }

    /// The home's one address, which every process gives alike. It is opened now if need be, and if this process can.
    pub(crate) async fn console(&self) -> Option<String> {
        // A server of another home may be on another machine.
        let server = if self.store.is_shared() { self.server().await } else { self.store.announced().await };
        let server =
            server.ok().flatten().or_else(|| self.origin.get().cloned()).map(|origin| format!("{origin}/console"));
        if server.is_some() && self.has_public_url {
            return server;
        }
        let since = Instant::now();
        loop {
            if let Some(place) = self.served_loopback().await {
                return Some(place.url());
            }
            let place = Place::read(&self.place);
            let is_wanted = server.is_none() || place.has_sessions();
            let will_open = self.can_open.load(SeqCst) || (server.is_some() && place.has_sessions());
            if !is_wanted || !will_open || since.elapsed() > OPENING {
                return server;
            }
            self.wanted.notify_one();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) async fn served_loopback(&self) -> Option<Place> {
        let place = Place::read(&self.place);
        self.store.is_alive(&place.process).await.then_some(place)
    }

    /// Ends when it falls to this process to serve the loopback console.
    pub(crate) fn stand_by(self: Arc<Self>) -> impl Future<Output = (Loopback, TcpListener)> {
        self.can_open.store(true, SeqCst);
        async move {
            let mut is_wanted = false;
            loop {
                if is_wanted || Place::read(&self.place).has_sessions() {
                    match Loopback::take(&self.place, self.store.process()) {
                        Ok(Some(taken)) => return taken,
                        Ok(None) => {}
                        Err(error) if is_wanted => {
                            tracing::warn!("cannot open the page for approvals: {error}");
                            tokio::time::sleep(OPENING).await;
                        }
                        Err(_) => {}
                    }
                }
                is_wanted = tokio::time::timeout(STANDING_BY, self.wanted.notified()).await.is_ok();
            }
        }
    }

    /// Says that this process serves HTTP, and so the console, at this origin.
    pub(crate) async fn serves_at(&self, origin: String) {
        let _ = self.store.announce(&origin).await;
        let _ = self.origin.set(origin);
    }
}
