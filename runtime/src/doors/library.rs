//! The door for an application that embeds Toolcell.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use crate::audit::Hook;
use crate::catalog::View;
use crate::config::Home;
use crate::gate::Call;
use crate::host::{Host, Options};
use crate::{CallEvent, Caller, Door, Mount, Outcome};

/// Why a runtime could not start or stop cleanly. The text names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(pub(crate) anyhow::Error);

/// Says how to start a [`Runtime`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    cache: Option<PathBuf>,
    compiler: Option<PathBuf>,
    hooks: Vec<Hook>,
}

impl Builder {
    /// The folder with `toolcell.toml` and `capabilities/`. The default is the binary's.
    pub fn home(mut self, home: impl Into<PathBuf>) -> Self {
        self.home = Some(home.into());
        self
    }

    /// The private folder for compiled code. The default is `TOOLCELL_CACHE`, else the user's cache.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// A `toolcell` binary of the same release, to compile components in a child process under a
    /// memory limit. Without one they compile in this process, where a hostile component can use
    /// much memory and cannot be stopped. It also confines upstreams, which without it do not start.
    pub fn compiler(mut self, binary: impl Into<PathBuf>) -> Self {
        self.compiler = Some(binary.into());
        self
    }

    /// Runs `hook` after each call, on a thread of its own. No caller waits for it or notices its
    /// panic; if it falls 4,096 calls behind, it misses some.
    pub fn on_call(mut self, hook: impl FnMut(&CallEvent) + Send + 'static) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Opens the store and starts loading the capabilities. Calls wait until they are loaded.
    pub async fn build(self) -> Result<Runtime, Error> {
        let opening = async {
            let home = Home::locate(self.home.as_deref(), self.cache.as_deref())?;
            home.require()?;
            Host::start(home, Options { compiler: self.compiler, hooks: self.hooks, ..Options::default() }).await
        };
        let runtime = Runtime { host: opening.await.map_err(Error)? };
        if let Err(error) = runtime.host.catalog.snapshots.check_start().await {
            let _ = runtime.shutdown().await;
            return Err(Error(error));
        }
        Ok(runtime)
    }
}

/// A home's tools behind the gate. Clones share one runtime.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) host: Arc<Host>,
}

impl Runtime {
    /// Starts to build a runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Toolcell's routes, to merge into an application's router.
    ///
    /// # Panics
    /// As axum does, if two of the mount's paths are the same.
    pub fn router<S: Clone + Send + Sync + 'static>(&self, mount: Mount) -> axum::Router<S> {
        crate::doors::http::router(self.host.clone(), mount)
    }

    /// Calls a tool by its served name. The application vouches for the caller; the policy's
    /// `[access]` applies, and its `expose` does not. Dropping the future stops the call.
    pub async fn call(&self, caller: Caller, tool: &str, arguments: Value) -> Outcome {
        let call = Call::new(View::new(caller.into(), Door::Library), tool.into(), Some(arguments));
        let _on_drop = call.cancel.clone().drop_guard();
        // On one of the runtime's own threads, which can hand on their other work during a large message.
        let host = self.host.clone();
        let calling = tokio::spawn(async move { host.gate.call(call).await.inline().outcome });
        calling.await.unwrap_or_else(|_| Err(crate::Failure::interrupted()))
    }

    /// Gives calls in flight their grace, writes the last audit records and releases the store.
    /// Without it, the records of the last 100 ms of queries may be lost.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.host.close(self.host.settings.limits.grace.0).await.map_err(|error| Error(error.into()))
    }
}
