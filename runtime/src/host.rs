//! Builds, maintains and stops the parts. It is the only place that knows them all.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::admin::{Actor, Admin, Pairing};
use crate::approvals::{ApprovalDesk, Approvals};
use crate::audit::{Audit, Hook};
use crate::billing::{Billing, Ledger};
use crate::budgets::Budgets;
use crate::catalog::{Catalog, Loader, Scope, Snapshots};
use crate::config::{Home, Settings};
use crate::confine::Confiner;
use crate::gate::{Gate, Services};
use crate::identity::{Addresses, Identity, Sessions};
use crate::model::Shutdown;
use crate::overlay::Landings;
use crate::provider::component::{HttpMocks, Sandbox};
use crate::provider::{Issuer, RecordSink};
use crate::store::{LazyStore, Store, StoreError};
use crate::tasks::Tasks;
use crate::telemetry::Gauges;

/// How long stopped calls get to write their records.
const WINDING_UP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Options {
    pub scope: Scope,
    /// The `toolcell` binary, which compiles components in a child process and confines upstreams.
    pub compiler: Option<PathBuf>,
    pub hooks: Vec<Hook>,
    pub store: LazyStore,
    /// What a test puts in the place of people, accounts and the network.
    pub approvals: Option<Arc<dyn ApprovalDesk>>,
    pub billing: Option<Arc<dyn Billing>>,
    pub http_mocks: Option<Arc<HttpMocks>>,
}

pub(crate) struct Host {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub shutdown: Shutdown,
    pub gate: Arc<Gate>,
    pub catalog: Arc<Catalog>,
    pub identity: Arc<Identity>,
    pub addresses: Arc<Addresses>,
    pub sessions: Sessions,
    pub pairing: Pairing,
    pub approvals: Arc<Approvals>,
    pub tasks: Arc<Tasks>,
    pub audit: Arc<Audit>,
    pub budgets: Arc<Budgets>,
    /// For reading. Changes go through [`Self::admin`].
    pub store: Store,
}

impl Host {
    /// Returns before the capabilities are loaded, so that a handshake is answered at once.
    pub(crate) async fn start(home: Home, options: Options) -> anyhow::Result<Arc<Self>> {
        let settings = Arc::new(Settings::read(&home)?);
        let shutdown = Shutdown::default();
        let store = options.store.get(&home).await?;
        let audit = Arc::new(Audit::start(&home, &settings, store.clone(), options.hooks)?);
        let identity = Arc::new(Identity::new(store.clone()));
        let addresses = Arc::new(Addresses::new(&home, &settings, store.clone()));
        let budgets = Arc::new(Budgets::new(&settings));

        let is_server = matches!(options.scope, Scope::Watch);
        let confiner = Confiner::new(&home, options.compiler.clone());
        let sandbox = Arc::new(Sandbox::new(&home, &settings, options.compiler, options.http_mocks)?);
        let recording = audit.clone();
        let record = Some(Arc::new(move |record| recording.queue(&record)) as RecordSink);
        let loader = Loader { home: home.clone(), settings: settings.clone(), sandbox, confiner, audit: record };
        let snapshots = Snapshots::start(loader, options.scope);
        let catalog = Arc::new(Catalog::new(snapshots, settings.clone(), identity.clone(), shutdown.clone()));

        let approval_timeout = settings.limits.approval_timeout.0;
        let approvals = Arc::new(Approvals::new(
            store.clone(),
            identity.clone(),
            catalog.clone(),
            addresses.clone(),
            shutdown.clone(),
            approval_timeout,
        ));
        let tasks = Arc::new(Tasks::new(store.clone(), identity.clone(), approvals.clone(), settings.mcp.task_ttl.0));
        let landings = Arc::new(Landings::new(&home, store.clone()));
        landings.recover().await;
        let services = Services {
            landings: landings.clone(),
            identity: identity.clone(),
            catalog: catalog.clone(),
            billing: options.billing.unwrap_or_else(|| Arc::new(Ledger(store.clone()))),
            approvals: options.approvals.unwrap_or_else(|| approvals.clone()),
            tasks: tasks.clone(),
            audit: audit.clone(),
            budgets: budgets.clone(),
            store: store.clone(),
            shutdown: shutdown.clone(),
        };
        #[expect(clippy::disallowed_methods, reason = "this is the gate's issuer")]
        let gate = Arc::new(Gate::new(services, Issuer::new(), &settings));

        let sessions = Sessions::new(store.clone(), addresses.clone());
        let pairing = Pairing::new(store.clone(), addresses.clone());
        let host = Self {
            home,
            settings,
            shutdown,
            gate,
            catalog,
            identity,
            addresses,
            sessions,
            pairing,
            approvals,
            tasks,
            audit,
            budgets,
            store,
        };
        if is_server {
            host.maintain();
            host.until_halted(async move { landings.maintain().await });
        }
        Ok(Arc::new(host))
    }

    /// Starts each part's housekeeping.
    fn maintain(&self) {
        let audit = self.audit.clone();
        self.until_halted(async move { audit.maintain().await });
        self.until_halted(crate::grants::drop_old_indexes());
        let tasks = self.tasks.clone();
        self.until_halted(async move { tasks.maintain().await });
        let approvals = self.approvals.clone();
        let gate = self.gate.clone();
        self.until_halted(async move { approvals.maintain(move |approved| gate.clone().resume(approved)).await });
        let approvals = self.approvals.clone();
        self.until_halted(async move { approvals.end_void_standing().await });
        self.until_halted(self.admin(Actor::Disk).record_changes_on_disk(self.catalog.snapshots.changes()));
    }

    pub(crate) fn until_halted(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.shutdown.halt.clone().run_until_cancelled_owned(work));
    }

    /// The right to change the home, in someone's name.
    pub(crate) fn admin(&self, actor: Actor) -> Admin {
        Admin::new(self.home.clone(), self.store.clone().into(), actor)
    }

    /// In Prometheus's text format.
    pub(crate) async fn metrics(&self) -> String {
        let (running, waiting) = self.gate.load();
        let snapshot = self.catalog.snapshots.loaded().unwrap_or_default();
        let auditing = self.audit.check().await.is_ok();
        self.audit.metrics(&Gauges {
            running,
            waiting,
            serving: snapshot.serving().count(),
            broken: snapshot.broken().count(),
            auditing,
        })
    }

    /// Refuses new calls, gives those in flight `grace`, stops the rest, and writes every record.
    pub(crate) async fn close(&self, grace: Duration) -> Result<(), StoreError> {
        let Shutdown { closing, halt, calls } = &self.shutdown;
        closing.cancel();
        calls.close();
        let _ = tokio::time::timeout(grace, calls.wait()).await;
        halt.cancel();
        let _ = tokio::time::timeout(WINDING_UP, calls.wait()).await;
        // An upstream's last requests are recorded as it stops.
        self.catalog.snapshots.stop().await;
        let recorded = self.audit.close().await;
        self.store.close().await;
        recorded
    }
}

/// The housekeeping holds the parts, which would otherwise outlive a host that was never closed.
impl Drop for Host {
    fn drop(&mut self) {
        self.shutdown.halt.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use serde_json::json;

    use crate::config::{DEFAULT_POLICY, Home, Settings};
    use crate::model::faults::DUE;
    use crate::provider::component::BUILT_IN;
    use crate::store::Store;
    use crate::{Caller, Code, Runtime};

    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_in_a_load_is_tried_again_and_one_in_a_query_is_recorded() {
        let scratch = tempfile::tempdir().unwrap();
        let home =
            Home { root: scratch.path().join("home"), cache: scratch.path().join("cache"), uses_environment: false };
        fs::create_dir_all(home.capability("shaky")).unwrap();
        fs::write(home.component("shaky"), BUILT_IN[2].1).unwrap();
        fs::write(home.policy("shaky"), DEFAULT_POLICY).unwrap();
        DUE.lock().extend(["shaky", "shaky_count"]);
        let runtime = Runtime::builder().home(&home.root).cache(&home.cache).build().await.unwrap();
        let call = async || {
            runtime.call(Caller::local(), "shaky_count", json!({"text": "a"})).await.map_err(|failure| failure.code)
        };
        let reloading = async {
            loop {
                match call().await {
                    Err(Code::NotFound) => tokio::time::sleep(Duration::from_millis(100)).await,
                    outcome => return outcome,
                }
            }
        };
        assert_eq!(tokio::time::timeout(Duration::from_secs(120), reloading).await, Ok(Err(Code::Internal)));
        assert!(call().await.is_ok());
        runtime.shutdown().await.unwrap();
        let records = Store::open(&home, &Settings::default()).await.unwrap().read_log(1, 9_999).await.unwrap();
        assert_eq!(
            records.iter().filter(|record| record.contains(r#""decision":"allowed","status":"internal""#)).count(),
            1
        );
    }
}
