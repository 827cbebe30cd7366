//! Keeping the snapshot current. It polls, which unlike change notices works on every file system.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use super::load::{Loaded, Loader, Setback};
use super::{Snapshot, State, names};
use crate::config::{Home, PolicyContext};
use crate::platform;
use crate::provider::Occasion;

const POLL: Duration = Duration::from_millis(200);
/// Files must stay the same for this long before they are read: editors write in several steps.
const SETTLE: Duration = Duration::from_millis(40);
/// A changed policy may be a revocation, so the old one serves no longer than this while the new
/// version loads.
const STALE_POLICY: Duration = Duration::from_millis(550);
/// The pause before a failed load is tried again. Compiling is costly, so that pause is longer and doubles.
const RETRY: Duration = Duration::from_secs(2);
const FIRST_PROVIDER_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

/// What to load.
#[derive(Clone, Default)]
pub(crate) enum Scope {
    /// Everything, and every later change.
    #[default]
    Watch,
    /// Everything, once.
    Once,
    /// As `Once`, and even optional upstreams are started.
    Examine,
    /// Only what could serve this tool, once.
    Tool(String),
}

/// The present snapshot, and the task that replaces it.
pub(crate) struct Snapshots {
    current: watch::Receiver<Option<Arc<Snapshot>>>,
    watching: AbortOnDropHandle<()>,
    pub(super) loader: Arc<Loader>,
}

impl Snapshots {
    /// Returns at once, and loads in the background.
    pub(crate) fn start(loader: Loader, scope: Scope) -> Self {
        let (publish, current) = watch::channel(None);
        let loader = Arc::new(loader);
        let watcher = Watcher {
            loader: loader.clone(),
            starting: true,
            fatal: None,
            unlisted: None,
            scope,
            entries: BTreeMap::new(),
            loading: JoinSet::new(),
            busy: HashSet::new(),
        };
        Self { current, loader, watching: AbortOnDropHandle::new(tokio::spawn(watcher.run(publish))) }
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
        self.loaded().unwrap_or_default().close_providers().await;
    }
}

type Mark = Option<(u64, Option<SystemTime>, (u64, i64, i64))>;

/// Changes whenever a file that a capability depends on does.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stamp {
    policy: Mark,
    accepted: Mark,
    synced: Mark,
    component: Mark,
    secrets: Mark,
    unconfined: Mark,
    package: Mark,
    /// Whether a file could not be looked at, which is no sign that it has changed.
    is_unread: bool,
}

impl Stamp {
    fn of(home: &Home, name: &str, known: Self) -> Self {
        let mut is_unread = false;
        let mut mark = |path: PathBuf, known: Mark| match std::fs::metadata(path) {
            Ok(found) => Some((found.len(), found.modified().ok(), platform::change_mark(&found))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
            Err(_) => {
                is_unread = true;
                known
            }
        };
        Self {
            policy: mark(home.policy(name), known.policy),
            accepted: mark(home.accepted_policy(name), known.accepted),
            synced: mark(home.accepted_settings(), known.synced),
            component: mark(home.component(name), known.component),
            secrets: mark(home.secrets(), known.secrets),
            unconfined: mark(home.unconfined(name), known.unconfined),
            package: mark(home.packages(name), known.package),
            is_unread,
        }
    }
}

struct Entry {
    stamp: Stamp,
    state: State,
    policy_digest: Option<String>,
    /// Why the last load failed, when the next is due, and how many have failed in a row.
    retry: Option<(Setback, Instant, u32)>,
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
    unlisted: Option<String>,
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
            Snapshot::of(self.states()).close_providers().await;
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
        let is_unread =
            |entry: &&Entry| matches!((&entry.state, entry.retry), (State::Serving(_), Some((Setback::Unread, ..))));
        let unread = self.entries.values().filter(is_unread).count();
        let policies = self
            .entries
            .iter()
            .filter_map(|(name, entry)| Some((name.clone(), entry.policy_digest.clone()?)))
            .collect();
        let snapshot =
            Arc::new(Snapshot { unlisted: self.unlisted.clone(), unread, policies, ..Snapshot::of(self.states()) });
        let before = publish.send_replace(Some(snapshot.clone())).unwrap_or_default();
        if matches!(self.scope, Scope::Watch) {
            for (name, why) in snapshot.broken().filter(|problem| !before.broken().any(|known| known == *problem)) {
                tracing::warn!(capability = name, "{name} is off: {why}");
            }
            for (_, trouble) in snapshot.troubles().filter(|trouble| !before.troubles().any(|known| known == *trouble))
            {
                tracing::warn!("{trouble}");
            }
            if let Some(why) = snapshot.unlisted.as_ref().filter(|_| snapshot.unlisted != before.unlisted) {
                tracing::warn!("{why}");
            }
            let known: Vec<_> = before.outdated_builtins().collect();
            for (name, problem, fix) in snapshot.outdated_builtins().filter(|outdated| !known.contains(outdated)) {
                tracing::warn!(capability = name, "{name}: {problem}\nhelp: {fix}");
            }
        }
    }

    /// Starts loading what has changed. Returns whether something was taken out of service.
    async fn scan(&mut self, settle: Duration) -> bool {
        let home = self.loader.home.clone();
        let scope = self.scope.clone();
        let known = self.entries.iter().map(|(name, entry)| (name.clone(), entry.stamp)).collect();
        let Ok((found, unlisted)) = spawn_blocking(move || stamps(&home, &scope, known)).await else { return false };
        let count = self.entries.len();
        self.entries.retain(|name, _| found.contains_key(name));
        let mut changed = self.entries.len() != count || self.unlisted != unlisted;
        self.unlisted = unlisted;
        let mut context = None;
        for (name, stamp) in found {
            let mut before = None;
            if let Some(entry) = self.entries.get_mut(&name) {
                changed |= entry.withdraw_if_stale(&stamp);
                let outdated = matches!(&entry.state, State::Serving(capability) if capability.provider.is_outdated());
                let is_due = entry.retry.map_or(outdated, |(_, at, _)| at <= Instant::now());
                if entry.stamp == stamp && !is_due {
                    continue;
                }
                if let State::Serving(capability) = &entry.state {
                    before = Some(capability.clone());
                }
            }
            if self.busy.insert(name.clone()) {
                let loader = self.loader.clone();
                let occasion = match (&self.scope, self.starting) {
                    (Scope::Watch, true) => Occasion::ServerStart,
                    (Scope::Watch, false) => Occasion::Reload,
                    (Scope::Examine, _) => Occasion::Examination,
                    _ => Occasion::Command,
                };
                let context = context.get_or_insert_with(|| Arc::new(PolicyContext::of(&loader.home))).clone();
                self.loading.spawn(async move {
                    if !settle.is_zero() {
                        tokio::time::sleep(settle).await;
                    }
                    let loaded = loader.load(&name, &context, before, occasion).await;
                    (name, stamp, loaded)
                });
            }
        }
        changed
    }

    /// Takes in a finished load. Returns whether the snapshot changes.
    fn accept(&mut self, finished: Option<(String, Stamp, Loaded)>) -> bool {
        let Some((name, stamp, Loaded { mut state, setback, required, policy_digest })) = finished else {
            return false;
        };
        if let (State::Broken(why), true) = (&state, required && self.starting) {
            self.fatal.get_or_insert_with(|| why.clone());
        }
        self.busy.remove(&name);
        let before = self.entries.get(&name);
        // Files that changed meanwhile may have been read half-way; the next scan reads them again.
        if (before.is_some() || !self.starting) && Stamp::of(&self.loader.home, &name, stamp) != stamp {
            return false;
        }
        let same = matches!((before.map(|entry| &entry.state), &state), (Some(State::Broken(old)), State::Broken(new)) if old == new);
        let failures = before
            .filter(|before| before.stamp == stamp)
            .and_then(|before| before.retry)
            .map_or(0, |(.., count)| count);
        let retry = setback.map(|setback| {
            let doubled = FIRST_PROVIDER_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_RETRY);
            (setback, Instant::now() + if setback == Setback::Provider { doubled } else { RETRY }, failures + 1)
        });
        // A policy that has changed may have revoked something, so only an unchanged one goes on serving.
        if let (State::Broken(why), Some(Setback::Unread)) = (&state, setback)
            && let Some(Entry { state: last_good @ State::Serving(_), .. }) =
                before.filter(|before| before.stamp.policy == stamp.policy)
        {
            if failures == 0 {
                tracing::warn!("{name}: still serving as before: {why}");
            }
            state = last_good.clone();
        }
        let is_known = |before: &&Entry| before.policy_digest == policy_digest;
        let changes_snapshot = !same || before.filter(is_known).is_none();
        let last_read =
            before.filter(|_| setback == Some(Setback::Unread)).and_then(|before| before.policy_digest.clone());
        let policy_digest = policy_digest.or(last_read);
        self.entries.insert(name, Entry { stamp, state, policy_digest, retry, stale_since: None });
        changes_snapshot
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

/// If the folder cannot be listed, it says why, and the `known` capabilities stand for its contents.
fn stamps(home: &Home, scope: &Scope, known: BTreeMap<String, Stamp>) -> (BTreeMap<String, Stamp>, Option<String>) {
    let (names, unlisted) = match home.capability_names() {
        Ok(names) => (names, None),
        Err(error) => {
            (known.keys().cloned().collect(), Some(format!("cannot list {}: {error}", home.capabilities().display())))
        }
    };
    let wanted = names.into_iter().filter(|name| !matches!(scope, Scope::Tool(tool) if !names::may_serve(name, tool)));
    (
        wanted
            .map(|name| (Stamp::of(home, &name, known.get(&name).copied().unwrap_or_default()), name))
            .map(|(stamp, name)| (name, stamp))
            .collect(),
        unlisted,
    )
}
