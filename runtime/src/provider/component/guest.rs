//! The host's state for one instance, and everything that a guest can import.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::Sandbox;
use super::bindings::{Served, host};
use super::files::{self, Files};
use super::memory::MemoryLimiter;
use super::network::Network;
use super::printed::Printed;
use crate::config::Limits;
use crate::grants::CallGrants;
use crate::model::{Caller, ProgressSink, ProgressThrottle, id, limits};
use crate::store::keyvalue::KeyTransaction;

pub(super) struct Guest {
    pub grants: Arc<CallGrants>,
    pub table: ResourceTable,
    pub wasi: LazyWasi,
    pub files: Files,
    pub keys: Option<KeyTransaction>,
    pub memory: MemoryLimiter,
    pub printed: Printed,
    pub deadline: Instant,
    pub request_id: Option<String>,
    pub progress: Option<ProgressSink>,
    throttle: ProgressThrottle,
    http: WasiHttpCtx,
    network: Network,
}

/// Many calls never use WASI, whose context is dear to make.
pub(super) struct LazyWasi {
    built: Option<Box<WasiCtx>>,
    grants: Arc<CallGrants>,
    printed: Printed,
    adjust: fn(&mut WasiCtxBuilder),
}

impl LazyWasi {
    pub(super) fn get(&mut self) -> &mut WasiCtx {
        self.built.get_or_insert_with(|| {
            let mut wasi = WasiCtxBuilder::new();
            wasi.stdout(self.printed.clone()).stderr(self.printed.clone());
            wasi.envs(&self.grants.granted.env).max_random_size(limits::RANDOM_BYTES);
            wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            (self.adjust)(&mut wasi);
            Box::new(wasi.build())
        })
    }
}

/// Links every import. One that is not granted fails when it is used.
pub(super) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Served::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    super::keyvalue_draft2::link(&mut linker)?;
    super::config::link(&mut linker)?;
    files::replace_in(linker.allow_shadowing(true))?;
    Ok(linker)
}

/// Makes `describe` give the same answer every time.
pub(super) fn fix_clock_and_randomness(wasi: &mut WasiCtxBuilder) {
    wasi.wall_clock(Stopped).monotonic_clock(Stopped);
    wasi.secure_random(StdRng::seed_from_u64(0)).insecure_random(StdRng::seed_from_u64(1)).insecure_random_seed(0);
}

impl Guest {
    /// A store for one instance, with every limit set. The time limit starts now.
    pub(super) fn store(
        sandbox: &Sandbox,
        grants: CallGrants,
        bounds: &Limits,
        adjust: fn(&mut WasiCtxBuilder),
    ) -> wasmtime::Result<Store<Self>> {
        let grants = Arc::new(grants);
        let printed = Printed::default();
        let mut table = ResourceTable::new();
        let mut http = WasiHttpCtx::new();
        table.set_max_capacity(limits::HANDLES);
        http.set_field_size_limit(limits::HEADER_BYTES);
        let party = (&grants.capability, &grants.caller.account);
        let descriptors = sandbox.descriptors.hold(party);
        let memory = sandbox.memory.hold(party);
        let guest = Self {
            wasi: LazyWasi { built: None, grants: grants.clone(), printed: printed.clone(), adjust },
            network: Network::new(grants.clone(), sandbox.outbound.clone(), descriptors.sibling()),
            files: Files::new(grants.clone(), sandbox.folders.clone(), descriptors),
            memory: MemoryLimiter::new(bounds.memory, memory, sandbox.patience),
            deadline: Instant::now() + bounds.timeout,
            keys: None,
            request_id: None,
            progress: None,
            throttle: ProgressThrottle::default(),
            grants,
            table,
            http,
            printed,
        };
        let mut store = Store::new(&sandbox.engine, guest);
        store.limiter_async(|guest| &mut guest.memory);
        store.set_fuel(bounds.fuel)?;
        store.set_hostcall_fuel(limits::HOST_CALL_BYTES.max(bounds.output.saturating_add(limits::MIB)));
        store.set_max_component_handles(4 * limits::HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        Ok(store)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: self.wasi.get(), table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.network, table: &mut self.table, ctx: &mut self.http }
    }
}

impl host::Host for Guest {
    fn context(&mut self) -> host::Call {
        let Caller { account, tenant, scopes, .. } = Caller::clone(&self.grants.caller);
        let mut extras =
            serde_json::json!({ "remaining_ms": id::millis(self.deadline.saturating_duration_since(Instant::now())) });
        if let Some(request_id) = &self.request_id {
            extras["request_id"] = request_id.as_str().into();
        }
        host::Call { account, tenant, scopes, extras: Some(extras.to_string()) }
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        if let Some((sink, report)) = self.progress.as_ref().zip(self.throttle.pass(done, total, message)) {
            sink(report);
        }
    }
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::from_secs(1_700_000_000)
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    /// Go's runtime takes zero for a broken clock.
    fn now(&self) -> u64 {
        1
    }
}
