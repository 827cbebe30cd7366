//! The pages that are open, and the tools that each user has through theirs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::{Capability, Catalog, Snapshot, State, serve};
use crate::config::{PageConfig, ProviderConfig, Settings};
use crate::model::{Caller, Code, Failure, Tool, limits};
use crate::provider::page::{self, Hello, Ignored, Page, Vouched};

/// An owner, and the origin of their page.
type Place = (String, String);

fn place(caller: &Caller) -> Option<Place> {
    Some((caller.owner()?, caller.page.as_ref()?.origin.clone()))
}

pub(crate) struct OpenPage {
    pub link: Arc<Page>,
    pub caller: Caller,
    /// What the page says that the user is looking at.
    pub context: Mutex<Value>,
    config: Arc<PageConfig>,
    hello: Hello,
    /// The page's tools, and the version of the capability that they were made under.
    served: tokio::sync::Mutex<Option<(Arc<Capability>, Arc<Snapshot>)>>,
}

pub(crate) struct Pages {
    settings: Arc<Settings>,
    /// Each user's, oldest first.
    open: Mutex<HashMap<Place, Vec<Arc<OpenPage>>>>,
    /// When a page of a user last closed, for as long as it may be reloading.
    closed: Mutex<HashMap<Place, Instant>>,
    pub(super) changes: watch::Sender<()>,
    /// Pages take turns, which leaves the other threads that compile schemas to the catalog.
    compiling: tokio::sync::Mutex<()>,
}

impl Pages {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            open: Mutex::default(),
            closed: Mutex::default(),
            changes: watch::Sender::new(()),
            compiling: Default::default(),
        }
    }

    /// The page that gets this caller's calls. A token is void there once the application has taken one of its scopes away.
    pub(crate) fn of(&self, caller: &Caller) -> Option<Arc<OpenPage>> {
        let page = self.open.lock().get(&place(caller)?)?.last().cloned()?;
        caller.scopes.iter().all(|scope| page.caller.scopes.contains(scope)).then_some(page)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// If the caller's page has only just closed, waits a moment for it to come back.
    pub(crate) async fn wait_for_reload(&self, caller: &Caller) {
        let Some(closed) = place(caller).and_then(|place| self.closed.lock().get(&place).copied()) else { return };
        let mut changes = self.changes();
        let reopened = async { while self.has_none_for(caller) && changes.changed().await.is_ok() {} };
        let _ = tokio::time::timeout_at((closed + limits::PAGE_RELOAD_TIME).into(), reopened).await;
    }

    pub(crate) fn has_none_for(&self, caller: &Caller) -> bool {
        place(caller).is_none_or(|place| !self.open.lock().contains_key(&place))
    }

    /// The tools of the caller's page, if it is open.
    pub(super) async fn snapshot_for(&self, caller: &Caller, all: &Snapshot) -> Arc<Snapshot> {
        match self.of(caller) {
            Some(page) => page.tools(self, all).await.unwrap_or_default(),
            None => Arc::default(),
        }
    }
}

/// Keeps a page open until it is dropped.
pub(crate) struct PageSession {
    pages: Arc<Pages>,
    snapshots: watch::Receiver<Option<Arc<Snapshot>>>,
    pub page: Arc<OpenPage>,
    pub expires_ms: u64,
}

impl Drop for PageSession {
    fn drop(&mut self) {
        self.page.link.close();
        let Some(place) = place(&self.page.caller) else { return };
        let mut closed = self.pages.closed.lock();
        closed.retain(|_, at| at.elapsed() < limits::PAGE_RELOAD_TIME);
        closed.insert(place.clone(), Instant::now());
        drop(closed);
        let mut open = self.pages.open.lock();
        if let Some(mut pages) = open.remove(&place) {
            pages.retain(|page| !Arc::ptr_eq(page, &self.page));
            open.extend((!pages.is_empty()).then_some((place, pages)));
        }
        self.pages.changes.send_replace(());
    }
}

fn page_capability<'a>(all: &'a Snapshot, name: &str) -> Option<(&'a Arc<Capability>, &'a Arc<PageConfig>)> {
    let State::Serving(capability) = all.capabilities.get(name)? else { return None };
    if let ProviderConfig::Page(config) = &capability.policy.provider { Some((capability, config)) } else { None }
}

impl OpenPage {
    /// Its capability, while that still admits the page under the same `[page]`.
    fn capability<'a>(&self, all: &'a Snapshot) -> Option<&'a Arc<Capability>> {
        page_capability(all, &self.hello.capability).filter(|(_, now)| **now == self.config).map(|(found, _)| found)
    }

    async fn tools(&self, pages: &Pages, all: &Snapshot) -> anyhow::Result<Arc<Snapshot>> {
        let Some(capability) = self.capability(all) else { return Ok(Arc::default()) };
        let mut served = self.served.lock().await;
        if let Some((_, tools)) = served.as_ref().filter(|(known, _)| Arc::ptr_eq(known, capability)) {
            return Ok(tools.clone());
        }
        let name = &self.hello.capability;
        let (offered, _) = self.hello.tools_under(capability.policy.listed_tools());
        let _turn = pages.compiling.lock().await;
        let own =
            serve(name, capability.policy.clone(), page::offer(self.link.clone(), offered), &pages.settings).await?;
        let tools = Arc::new(Snapshot::of([(name.clone(), State::Serving(Arc::new(own)))].into_iter()));
        Ok(served.insert((capability.clone(), tools)).1.clone())
    }
}

impl Catalog {
    pub(crate) async fn admits_page_origin(&self, origin: &str) -> bool {
        let all = self.snapshots.snapshot().await;
        let mut pages = all.serving().filter_map(|(name, _)| page_capability(&all, name));
        pages.any(|(_, page)| page.origins.iter().any(|listed| listed == origin))
    }

    /// Admits a page. Returns it with the tools that are served, and those that are not.
    pub(crate) async fn open_page(
        &self,
        hello: Hello,
        origin: &str,
        link: Page,
    ) -> Result<(PageSession, Vec<Tool>, Vec<Ignored>), Failure> {
        let all = self.snapshots.snapshot().await;
        let found = page_capability(&all, &hello.capability);
        let (capability, config) =
            found.filter(|(_, config)| config.origins.iter().any(|listed| listed == origin)).ok_or_else(|| {
                Failure::new(
                    Code::Forbidden,
                    "no capability of this name is on with this origin in `origins` under [page].",
                )
            })?;
        let Vouched { caller, expires_ms } = Vouched::check(&hello.voucher, &hello.capability, origin, config)?;
        let place = place(&caller).unwrap_or_default();
        let (tools, ignored) = hello.tools_under(capability.policy.listed_tools());
        let page = Arc::new(OpenPage {
            link: Arc::new(link),
            context: Mutex::default(),
            config: config.clone(),
            served: Default::default(),
            caller,
            hello,
        });
        let has_room = |open: &HashMap<Place, Vec<_>>| match open.get(&place).map_or(0, Vec::len) {
            ..limits::PAGES_OF_USER => Ok(()),
            _ => Err(Failure::new(Code::Unavailable, "this user has too many pages open. Close one.")),
        };
        has_room(&self.pages.open.lock())?;
        page.tools(&self.pages, &all).await.map_err(|error| Failure::new(Code::InvalidInput, format!("{error:#}")))?;
        let mut open = self.pages.open.lock();
        has_room(&open)?;
        open.entry(place).or_default().push(page.clone());
        self.pages.changes.send_replace(());
        Ok((
            PageSession { pages: self.pages.clone(), snapshots: self.snapshots.changes(), page, expires_ms },
            tools,
            ignored,
        ))
    }
}

impl PageSession {
    /// Ends when the policy no longer admits the page.
    pub(crate) async fn withdrawn(&self) {
        let is_withdrawn =
            |all: &Option<Arc<Snapshot>>| all.as_ref().is_some_and(|all| self.page.capability(all).is_none());
        let _ = self.snapshots.clone().wait_for(is_withdrawn).await.map(drop);
    }

    /// Takes a later voucher for the same user.
    pub(crate) fn renew(&mut self, voucher: &str) -> Result<(), Failure> {
        let OpenPage { caller, hello, config, .. } = &*self.page;
        let vouched = Vouched::check(voucher, &hello.capability, &place(caller).unwrap_or_default().1, config)?;
        if vouched.caller != *caller {
            return Err(Failure::new(
                Code::Unauthenticated,
                "the voucher is for another user or other scopes. Connect anew.",
            ));
        }
        self.expires_ms = vouched.expires_ms;
        Ok(())
    }

    pub(crate) fn token_lifetime(&self) -> std::time::Duration {
        self.page.config.token_lifetime
    }
}
