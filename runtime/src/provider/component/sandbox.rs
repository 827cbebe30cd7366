//! From a component's bytes to something that can be called: compiled, linked and described once.

use std::collections::HashMap;
use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use wasmtime::Engine;
use wasmtime::component::Linker;

use super::cache::{Cache, Summary};
use super::exports::Linked;
use super::files::{self, Folders};
use super::guest::{self, Guest};
use super::network::{HttpMocks, Outbound};
use super::schedule::Scheduler;
use super::{compiler, engine, sections};
use crate::config::{Home, Settings};
use crate::model::{Budget, Manifest, id, limits, text};
use crate::platform::capacity;

/// Compilations at once. Each uses every core, and may use gigabytes.
const COMPILERS: u32 = 2;

/// A described component. Its code is mapped on the first call.
pub(crate) struct Component {
    pub digest: String,
    pub manifest: Manifest,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// Where to find the bytes again if the cache loses the code.
    source: PathBuf,
    pub(super) code: OnceCell<Arc<Linked>>,
}

pub(crate) struct Sandbox {
    pub(super) engine: Engine,
    pub(super) scheduler: Scheduler,
    pub(super) outbound: Arc<Outbound>,
    pub(super) folders: Arc<Folders>,
    pub(super) scratch_parent: Arc<Path>,
    /// Shared by each capability and account.
    pub(super) memory: Budget,
    pub(super) descriptors: Budget,
    /// How long a guest waits for memory that others hold.
    pub(super) patience: Duration,
    linker: OnceCell<Linker<Guest>>,
    cache: Cache,
    compiler: Option<PathBuf>,
    compilers: Semaphore,
    /// Lets a capability whose policy changed keep its mapped code.
    loaded: Mutex<HashMap<PathBuf, Weak<Component>>>,
}

/// Reads a component, and says what the file is if it is something else.
pub(crate) fn read_component(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let found = fs::metadata(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(found.is_file(), "{name} is not a file; name the built .wasm");
    ensure!(
        found.len() <= limits::COMPONENT_BYTES as u64,
        "{name} is larger than {}",
        text::size(limits::COMPONENT_BYTES as u64)
    );
    let wasm = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    check_component(&wasm, name).map(|()| wasm)
}

pub(crate) fn check_component(wasm: &[u8], name: impl std::fmt::Display) -> Result<()> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] if sections::is_whole(wasm) => Ok(()),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => bail!("{name} is cut short; build or copy it again"),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => bail!(
            "{name} is a core WebAssembly module, not a component; build it for wasm32-wasip2, or wrap it with `wasm-tools component new`"
        ),
        _ => bail!("{name} is not a WebAssembly component: it does not start with the WebAssembly header"),
    }
}

impl Sandbox {
    /// `compiler` is the `toolcell` binary. Without one, components compile in this process.
    pub(crate) fn new(
        home: &Home,
        settings: &Settings,
        compiler: Option<PathBuf>,
        mocks: Option<Arc<HttpMocks>>,
    ) -> Result<Self> {
        // `describe` runs while its compilation's permit is held, in slots of its own.
        let engine =
            engine::pooled(settings.limits.total_concurrency.get() + COMPILERS, settings.sandbox.pagemap_scan)?;
        let cache = Cache::open(&home.cache, &engine).with_context(|| {
            format!("cannot use the compile cache {} (set TOOLCELL_CACHE to move it)", home.cache.display())
        })?;
        let scratch_parent: Arc<Path> = home.state().join("scratch").into();
        files::remove_stale(&scratch_parent);
        let total_memory = settings.limits.total_memory.map_or_else(|| capacity::memory() / 2, |total| total.bytes());
        Ok(Self {
            memory: Budget::new(total_memory, limits::SMALL_GUEST_BYTES),
            descriptors: Budget::new(capacity::descriptor_share(), limits::SMALL_DESCRIPTORS),
            patience: settings.limits.queue_timeout.0,
            scheduler: Scheduler::new(&engine)?,
            outbound: Arc::new(Outbound { clients: Default::default(), mocks }),
            folders: Arc::default(),
            scratch_parent,
            linker: OnceCell::new(),
            compilers: Semaphore::new(COMPILERS as usize),
            loaded: Mutex::default(),
            engine,
            cache,
            compiler,
        })
    }

    /// A component's digest and bytes. The digest is remembered for as long as the file stays the same.
    pub(crate) fn read(&self, source: &Path) -> Result<(String, Vec<u8>)> {
        let before = self.cache.digest_file(source);
        let wasm = read_component(source)?;
        let digest = id::sha256(&wasm);
        if let Some(file) = before.filter(|before| Some(before) == self.cache.digest_file(source).as_ref()) {
            let _ = fs::write(file, &digest);
        }
        Ok((digest, wasm))
    }

    /// The component of a file that has not changed since it was last read. Code is found only by
    /// digest, so even a wrong answer could not run bytes other than those that it names.
    pub(crate) fn recall(&self, source: &Path) -> Option<Arc<Component>> {
        let digest = fs::read_to_string(self.cache.digest_file(source)?).ok()?;
        self.known(source, &digest).or_else(|| Some(self.keep(source, &digest, self.cache.summary(&digest)?, None)))
    }

    /// Describes the component in `wasm`, which was read from `source` and has this digest.
    pub(crate) async fn load(&self, source: &Path, digest: &str, wasm: &[u8]) -> Result<Arc<Component>> {
        if let Some(known) = self.known(source, digest) {
            return Ok(known);
        }
        let (summary, code) = match self.cache.summary(digest) {
            Some(summary) => (summary, None),
            None => self.build(source, digest, wasm).await.map(|(summary, code)| (summary, Some(code)))?,
        };
        Ok(self.keep(source, digest, summary, code))
    }

    fn known(&self, source: &Path, digest: &str) -> Option<Arc<Component>> {
        self.loaded.lock().get(source).and_then(Weak::upgrade).filter(|known| known.digest == digest)
    }

    fn keep(&self, source: &Path, digest: &str, summary: Summary, code: Option<Arc<Linked>>) -> Arc<Component> {
        let Summary { manifest, imports, exports, .. } = summary;
        let component = Arc::new(Component {
            digest: digest.into(),
            manifest,
            imports,
            exports,
            source: source.into(),
            code: OnceCell::new_with(code),
        });
        let mut loaded = self.loaded.lock();
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, component| component.strong_count() > 0);
        }
        loaded.insert(source.into(), Arc::downgrade(&component));
        component
    }

    /// The component's linked code, rebuilt if the cache has lost it.
    pub(super) async fn code<'a>(&self, component: &'a Component) -> Result<&'a Arc<Linked>> {
        let Component { digest, source, .. } = component;
        let load = async || {
            if let Some((_, code)) = self.cached(digest).await? {
                return Ok(code);
            }
            let wasm = read_component(source)?;
            ensure!(id::sha256(&wasm) == *digest, "its component has just been replaced");
            Ok(self.build(source, digest, &wasm).await?.1)
        };
        match component.code.get() {
            Some(code) => Ok(code),
            None => Box::pin(component.code.get_or_try_init(load)).await,
        }
    }

    async fn cached(&self, digest: &str) -> Result<Option<(Summary, Arc<Linked>)>> {
        let cache = self.cache.clone();
        let digest = digest.to_owned();
        let Some((summary, compiled)) = spawn_blocking(move || cache.code(&digest)).await? else { return Ok(None) };
        Ok(Some((summary, self.link(&compiled).await?)))
    }

    async fn build(&self, source: &Path, digest: &str, wasm: &[u8]) -> Result<(Summary, Arc<Linked>)> {
        let _permit = self.compilers.acquire().await?;
        let lock = self.cache.lock_file(digest).context("cannot write to the compile cache")?;
        // The holder may be a suspended process, so the wait ends, at the cost of compiling twice.
        let _ = tokio::time::timeout(limits::COMPILE_TIME, async {
            while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
        if let Some(built_meanwhile) = self.cached(digest).await? {
            return Ok(built_meanwhile);
        }
        tracing::info!("compiling {}", source.display());
        let native = compiler::compile(self.compiler.as_deref(), wasm).await?;
        let cache = self.cache.clone();
        let (compiled, code_sha256, native) =
            spawn_blocking(move || (cache.load(&native), id::sha256(&native), native)).await?;
        let compiled = compiled.map_err(|error| anyhow!("it needs more than a sandbox offers: {error:#}"))?;
        let code = self.link(&compiled).await?;
        let imports = compiled.component_type().imports(&self.engine).map(|(name, _)| name.to_owned()).collect();
        let exports = compiled.component_type().exports(&self.engine).map(|(name, _)| name.to_owned()).collect();
        let manifest = match code.plain_manifest(wasm) {
            Some(manifest) => manifest?,
            None => self.describe(&code).await?,
        };
        let summary = Summary { manifest, imports, exports, code_sha256 };
        let cache = self.cache.clone();
        let digest = digest.to_owned();
        let entry = summary.clone();
        if let Err(error) = spawn_blocking(move || cache.publish(&digest, &entry, &native)).await? {
            tracing::warn!("cannot write to the compile cache, so the next start will compile again: {error}");
        }
        Ok((summary, code))
    }

    async fn link(&self, compiled: &wasmtime::component::Component) -> Result<Arc<Linked>> {
        let linker = self.linker.get_or_try_init(async || guest::linker(&self.engine)).await?;
        let linked = linker
            .instantiate_pre(compiled)
            .map_err(|error| anyhow!("it imports something that Toolcell does not offer: {error:#}"))?;
        Linked::new(linked)
    }
}
