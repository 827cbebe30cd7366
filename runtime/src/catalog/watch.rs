//! Keeping the snapshot current. It polls, which unlike change notices works on every file system.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use super::load::{Loaded, Loader};
use super::{Snapshot, State, names};
use crate::config::{Home, Surroundings};
use crate::platform;

const POLL: Duration = Duration::from_millis(200);
/// Files must stay the same for this long before they are read: editors write in several steps.
const SETTLE: Duration = Duration::from_millis(40);
/// A changed policy may be a revocation, so the old one serves no longer than this while the new
/// version loads.
const STALE_POLICY: Duration = Duration::from_millis(550);
const RETRY: Duration = Duration::from_secs(2);

/// What to load.
#[derive(Clone, Default)]
pub(crate) enum Scope {
    /// Everything, and every later change.
    #[default]
    Watch,
    /// Everything, once.
    Once,
    /// Only what could serve this tool, once.
    Tool(String),
}

pub(crate) struct Catalog {
    current: watch::Receiver<Option<Arc<Snapshot>>>,
    watching: AbortOnDropHandle<()>,
    loader: Arc<Loader>,
}

impl Catalog {
    /// Returns at once, and loads in the background.
    pub(crate) fn start(loader: Loader, scope: Scope) -> Self {
        let ((publish, current), loader) = (watch::channel(None), Arc::new(loader));
        let watcher = Watcher {
            loader: loader.clone(),
            starting: true,
            fatal: None,
            scope,
            entries: BTreeMap::new(),
            loading: JoinSet::new(),
            busy: HashSet::new(),
        };
        Self { current, loader, watching: AbortOnDropHandle::new(tokio::spawn(watcher.run(publish))) }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.loader.home
    }

    /// The snapshot, unless the first load is still under way.
    pub(crate) fn loaded(&self) -> Option<Arc<Snapshot>> {
        self.current.borrow().clone()
    }

    /// The snapshot, after the first load. It is empty if the catalog was stopped before that.
    pub(crate) async fn snapshot(&self) -> Arc<Snapshot> {
        match self.loaded() {
            Some(snapshot) => snapshot,
            None => self
                .changes()
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|loaded| loaded.clone())
                .unwrap_or_default(),
        }
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Option<Arc<Snapshot>>> {
        self.current.clone()
    }

    /// Fails if an upstream that is not optional is down or has changed. It waits only if there is one.
    pub(crate) async fn check_start(&self) -> anyhow::Result<()> {
        match if self.loader.has_required_upstream() { self.snapshot().await.fatal.clone() } else { None } {
            Some(why) => Err(anyhow::anyhow!(
                "{why}\nnote: with `optional = true` under [upstream], the rest would start without it"
            )),
            None => Ok(()),
        }
    }

    pub(crate) async fn stop(&self) {
        self.watching.abort();
        self.loaded().unwrap_or_default().close_upstreams().await;
    }
}

type Mark = Option<(u64, Option<SystemTime>, (u64, i64, i64))>;

fn mark(path: &Path) -> Mark {
    std::fs::metadata(path).ok().map(|found| (found.len(), found.modified().ok(), platform::change_mark(&found)))
}

/// Changes whenever a file that a capability depends on does.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    policy: Mark,
    component: Mark,
    secrets: Mark,
}

impl Stamp {
    fn of(home: &Home, name: &str) -> Self {
        Self {
            policy: mark(&home.policy(name)),
            component: mark(&home.component(name)),
            secrets: mark(&home.secrets()),
        }
    }
}

struct Entry {
    stamp: Stamp,
    state: State,
    retry_at: Option<Instant>,
    stale_since: Option<Instant>,
}

struct Watcher {
    loader: Arc<Loader>,
    scope: Scope,
    entries: BTreeMap<String, Entry>,
    loading: JoinSet<(String, Stamp, Loaded)>,
    busy: HashSet<String>,
    starting: bool,
    fatal: Option<String>,
}

impl Watcher {
    async fn run(mut self, publish: watch::Sender<Option<Arc<Snapshot>>>) {
        let mut poll = tokio::time::interval_at((Instant::now() + POLL).into(), POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        self.scan(Duration::ZERO).await;
        while let Some(loaded) = self.loading.join_next().await {
            self.accept(loaded.ok());
        }
        // A revocation made during a long first load must not be served even for a moment.
        let watching = matches!(self.scope, Scope::Watch);
        self.starting = false;
        if watching && self.fatal.is_some() {
            Snapshot::of(self.states()).close_upstreams().await;
            publish.send_replace(Some(Arc::new(Snapshot { fatal: self.fatal.take(), ..Snapshot::default() })));
            return;
        }
        if watching {
            self.entries.values_mut().for_each(|entry| entry.stale_since = Instant::now().checked_sub(STALE_POLICY));
            self.scan(SETTLE).await;
        }
        self.publish(&publish);
        if !watching {
            return;
        }
        loop {
            let changed = tokio::select! {
                _ = poll.tick() => self.scan(SETTLE).await,
                Some(loaded) = self.loading.join_next() => self.accept(loaded.ok()),
            };
            if changed {
                self.publish(&publish);
            }
        }
    }

    fn states(&self) -> impl Iterator<Item = (String, State)> {
        self.entries.iter().map(|(name, entry)| (name.clone(), entry.state.clone()))
    }

    fn publish(&self, publish: &watch::Sender<Option<Arc<Snapshot>>>) {
        let snapshot = Arc::new(Snapshot::of(self.states()));
        let before = publish.send_replace(Some(snapshot.clone())).unwrap_or_default();
        if matches!(self.scope, Scope::Watch) {
            for (name, why) in snapshot.broken().filter(|problem| !before.broken().any(|known| known == *problem)) {
                tracing::warn!("{name} is off: {why}");
            }
            for (_, trouble) in snapshot.troubles().filter(|trouble| !before.troubles().any(|known| known == *trouble))
            {
                tracing::warn!("{trouble}");
            }
        }
    }

    /// Starts loading what has changed. Returns whether something was taken out of service.
    async fn scan(&mut self, settle: Duration) -> bool {
        let (home, scope) = (self.loader.home.clone(), self.scope.clone());
        let found = spawn_blocking(move || stamps(&home, &scope)).await.unwrap_or_default();
        let count = self.entries.len();
        self.entries.retain(|name, _| found.contains_key(name));
        let mut changed = self.entries.len() != count;
        let mut around = None;
        for (name, stamp) in found {
            let mut before = None;
            if let Some(entry) = self.entries.get_mut(&name) {
                changed |= entry.withdraw_if_stale(&stamp);
                let outdated = matches!(&entry.state, State::Serving(capability) if capability.is_outdated());
                if entry.stamp == stamp && !outdated && entry.retry_at.is_none_or(|at| at > Instant::now()) {
                    continue;
                }
                if let State::Serving(capability) = &entry.state {
                    before = Some(capability.clone());
                }
            }
            if self.busy.insert(name.clone()) {
                let (loader, starting) = (self.loader.clone(), self.starting);
                let around = around
                    .get_or_insert_with(|| Arc::new(Surroundings::of(&loader.home).map_err(|error| error.to_string())))
                    .clone();
                self.loading.spawn(async move {
                    if !settle.is_zero() {
                        tokio::time::sleep(settle).await;
                    }
                    let loaded = loader.load(&name, &around, before, starting).await;
                    (name, stamp, loaded)
                });
            }
        }
        changed
    }

    /// Takes in a finished load. Returns whether the snapshot changes.
    fn accept(&mut self, finished: Option<(String, Stamp, Loaded)>) -> bool {
        let Some((name, stamp, Loaded { state, retry, required })) = finished else { return false };
        if let (State::Broken(why), true) = (&state, required && self.starting) {
            self.fatal.get_or_insert_with(|| why.clone());
        }
        self.busy.remove(&name);
        let before = self.entries.get(&name);
        // Files that changed meanwhile may have been read half-way; the next scan reads them again.
        if before.is_some() && Stamp::of(&self.loader.home, &name) != stamp {
            return false;
        }
        let same = matches!((before.map(|entry| &entry.state), &state), (Some(State::Broken(old)), State::Broken(new)) if old == new);
        self.entries
            .insert(name, Entry { stamp, state, retry_at: retry.then(|| Instant::now() + RETRY), stale_since: None });
        !same
    }
}

impl Entry {
    fn withdraw_if_stale(&mut self, now: &Stamp) -> bool {
        if now.policy == self.stamp.policy || !matches!(self.state, State::Serving(_)) {
            self.stale_since = None;
            return false;
        }
        let overdue = self.stale_since.get_or_insert_with(Instant::now).elapsed() >= STALE_POLICY;
        if overdue {
            self.state = State::Broken("its policy has changed, and the new version is still loading".into());
        }
        overdue
    }
}

fn stamps(home: &Home, scope: &Scope) -> BTreeMap<String, Stamp> {
    let names = home.capability_names().unwrap_or_else(|error| {
        tracing::warn!("cannot list {}: {error}", home.capabilities().display());
        Vec::new()
    });
    let wanted = names.into_iter().filter(|name| !matches!(scope, Scope::Tool(tool) if !names::may_serve(name, tool)));
    wanted.map(|name| (Stamp::of(home, &name), name)).map(|(stamp, name)| (name, stamp)).collect()
}
