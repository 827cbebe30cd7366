//! What each caller has, now and as it changes.

use std::sync::Arc;

use super::pages::Pages;
use super::{Served, Snapshot, Snapshots, View};
use crate::config::Settings;
use crate::identity::Identity;
use crate::model::{Caller, Code, Failure, Shutdown};

pub(crate) struct Catalog {
    pub snapshots: Snapshots,
    pub pages: Arc<Pages>,
    pub(super) identity: Arc<Identity>,
    pub(super) settings: Arc<Settings>,
    shutdown: Shutdown,
}

impl Catalog {
    pub(crate) fn new(
        snapshots: Snapshots,
        settings: Arc<Settings>,
        identity: Arc<Identity>,
        shutdown: Shutdown,
    ) -> Self {
        Self { snapshots, pages: Arc::new(Pages::new(settings.clone())), identity, settings, shutdown }
    }

    /// What exists for this caller, after the first load. For a token that was paired to a page, it is
    /// that page and nothing else.
    pub(crate) async fn snapshot_for(&self, caller: &Caller) -> Result<Arc<Snapshot>, Failure> {
        let all = self.snapshots.snapshot().await;
        if all.is_unknown() {
            return Err(Failure::new(Code::Unavailable, "the server cannot list its capabilities; its log says why")
                .advice("Try again later."));
        }
        Ok(if caller.page.is_some() { Box::pin(self.pages.snapshot_for(caller, &all)).await } else { all })
    }

    /// The caller, and what exists for it.
    pub(crate) async fn listed_for(&self, view: &View) -> Result<(Arc<Caller>, Arc<Snapshot>), Failure> {
        let snapshot = self.snapshot_for(&*self.identity.identify_use(&view.credential).await?).await?;
        // The first load may have taken long.
        Ok((self.identity.identify(&view.credential).await?, snapshot))
    }

    pub(crate) async fn tools(&self, view: &View) -> Result<Vec<Arc<Served>>, Failure> {
        let (caller, snapshot) = self.listed_for(view).await?;
        Ok(view.visible(&snapshot, &caller))
    }

    pub(crate) async fn resources_and_prompts(&self, view: &View) -> Result<Vec<Arc<Served>>, Failure> {
        let (caller, snapshot) = self.listed_for(view).await?;
        Ok(view.resources_and_prompts(&snapshot, &caller).cloned().collect())
    }

    /// Shows `notify` all that the caller has, before and after each change of the catalog, until
    /// that fails, the credential lapses or the host closes.
    pub(crate) async fn watch_lists<F: Future<Output = bool>>(
        &self,
        view: &View,
        mut notify: impl FnMut(&[Arc<Served>], &[Arc<Served>]) -> F,
    ) {
        let all = async || Some([self.tools(view).await.ok()?, self.resources_and_prompts(view).await.ok()?].concat());
        let mut changes = self.snapshots.changes();
        let mut page_changes = self.pages.changes.subscribe();
        let watching = async {
            if view.facade {
                return std::future::pending().await;
            }
            let has_page = self.identity.identify(&view.credential).await.ok()?.page.is_some();
            let mut known = all().await.unwrap_or_default();
            loop {
                tokio::select! {
                    changed = changes.changed() => changed.ok()?,
                    _ = page_changes.changed(), if has_page => {}
                }
                // A list that cannot be read is no change. A lapse of the credential ends the watch below.
                let Some(now) = all().await else { continue };
                let notifying = notify(&known, &now);
                known = now;
                if !notifying.await {
                    return Some(());
                }
            }
        };
        tokio::select! {
            _ = watching => {}
            _ = self.identity.lapsed(&view.credential, true) => {}
            () = self.shutdown.closing.cancelled() => {}
        }
    }
}
