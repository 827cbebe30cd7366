//! What commands open: the home, its store, a sandbox or the whole gate.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::admin::{Actor, Admin, Trial};
use crate::catalog::{Loader, Scope, Snapshot, Snapshots, View};
use crate::config::{Home, Settings};
use crate::confine::Confiner;
use crate::doors::http::console;
use crate::host::{Host, Options};
use crate::identity::Credential;
use crate::model::{Caller, Door, Workspace};
use crate::platform;
use crate::provider::component::Sandbox;
use crate::store::{LazyStore, Store};

pub(super) struct Context {
    given_home: Option<PathBuf>,
    store: LazyStore,
}

impl Context {
    pub(super) fn new(given_home: Option<PathBuf>) -> Self {
        Self { given_home, store: LazyStore::default() }
    }

    /// Hands the store on before the terminal suspends this process, which would stall all others.
    pub(super) fn release_store_when_suspended(&self) -> Result<()> {
        let mut suspension = platform::Suspension::catch()?;
        let store = self.store.clone();
        tokio::spawn(async move {
            loop {
                suspension.requested().await;
                store.release_during(suspension.suspend()).await;
            }
        });
        Ok(())
    }

    pub(super) async fn close(&self) {
        self.store.close().await;
    }

    pub(super) fn admin(&self) -> Result<Admin> {
        let user = whoami::username().unwrap_or_default();
        Ok(Admin::new(self.home()?, self.store.clone(), Actor::Cli(user)))
    }

    /// Where the home is, whether or not it exists.
    pub(super) fn locate(&self) -> Result<Home> {
        Ok(Home::locate(self.given_home.as_deref(), None)?)
    }

    pub(super) fn home(&self) -> Result<Home> {
        let home = self.locate()?;
        home.require()?;
        if home.state().exists() {
            // A command that needs the folder says why it cannot be used.
            let _ = home.prepare_state();
        }
        Ok(home)
    }

    pub(super) fn sandbox(&self) -> Result<Sandbox> {
        let home = self.locate()?;
        Sandbox::new(&home, &Settings::read(&home)?, Some(platform::own_binary()?), None)
    }

    pub(super) fn confiner(&self) -> Result<Arc<Confiner>> {
        Ok(Confiner::new(&self.locate()?, Some(platform::own_binary()?)))
    }

    /// What a command starts upstreams with.
    pub(super) fn trial(&self) -> Result<Trial> {
        Ok(Trial { confiner: self.confiner()?, workspace: own_workspace() })
    }

    pub(super) async fn host(&self, scope: Scope) -> Result<Arc<Host>> {
        let home = self.home()?;
        platform::raise_file_limit();
        let is_server = matches!(scope, Scope::Watch);
        let compiler = Some(platform::own_binary()?);
        let host =
            Host::start(home, Options { scope, store: self.store.clone(), compiler, ..Options::default() }).await?;
        // A command that ends at once would take its page with it.
        if is_server {
            console::open_when_wanted(&host);
        }
        Ok(host)
    }

    /// Everything that the home would serve now, to look at and not to call.
    pub(super) async fn snapshot(&self, scope: Scope) -> Result<Arc<Snapshot>> {
        let home = self.home()?;
        let loader = Loader {
            settings: Arc::new(Settings::read(&home)?),
            sandbox: Arc::new(self.sandbox()?),
            confiner: self.confiner()?,
            audit: None,
            home,
        };
        let snapshots = Snapshots::start(loader, scope);
        let snapshot = snapshots.snapshot().await;
        snapshots.stop().await;
        snapshot.unlisted.clone().map_or(Ok(snapshot), |why| Err(anyhow::anyhow!(why)))
    }

    /// Opens the store for the length of `work`, and hands it on in good order.
    pub(super) async fn with_store<T>(&self, work: impl AsyncFnOnce(&Store) -> Result<T>) -> Result<T> {
        let home = self.home()?;
        if home.is_read_only() && Settings::read(&home)?.store.url.is_none() {
            let store = Store::open_read_only(&home).await?;
            let result = work(&store).await;
            store.close().await;
            return result;
        }
        let store = self.store.get(&home).await?;
        self.admin()?.commit_records().await;
        let result = work(&store).await;
        self.close().await;
        result
    }
}

/// The caller over stdio and in the CLI: `TOOLCELL_TOKEN` if it is set, even to nothing, else `local`.
pub(super) fn own_view(door: Door) -> View {
    let credential = match std::env::var_os("TOOLCELL_TOKEN") {
        Some(token) => Credential::bearer(token.to_string_lossy().trim()),
        None => Caller::local().into(),
    };
    let project = own_workspace().map(|workspace| workspace.folder.into());
    View { project, roots: own_workspace().map(|workspace| Arc::new(workspace) as _), ..View::new(credential, door) }
}

/// A command's workspace is its working directory.
fn own_workspace() -> Option<Workspace> {
    Some(Workspace { folder: std::env::current_dir().ok()?, roots: Vec::new() })
}
