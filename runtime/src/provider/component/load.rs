//! A capability's component as a provider.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::call::FolderOptions;
use super::{Component, Sandbox};
use crate::config::Policy;
use crate::model::{Caller, Code, Failure};
use crate::provider::{Confinement, Load, Offer, Permit, Provider, Ran};

struct ComponentProvider {
    sandbox: Arc<Sandbox>,
    component: Arc<Component>,
}

fn not_loaded() -> Failure {
    Failure::new(Code::Unavailable, "the tool's code cannot be loaded; the server's log says why.")
}

impl ComponentProvider {
    async fn invoke(&self, permit: Permit, input: Value, in_overlay: bool) -> Ran {
        match self.component.code.get() {
            Some(code) => {
                self.sandbox
                    .invoke(
                        code.clone(),
                        permit,
                        input,
                        FolderOptions {
                            in_overlay,
                            scratch: self.component.manifest.scratch,
                            slashes: self.component.manifest.folder_slashes,
                        },
                    )
                    .await
            }
            None => Err(not_loaded()).into(),
        }
    }
}

#[async_trait::async_trait]
impl Provider for ComponentProvider {
    async fn call(&self, permit: Permit, input: Value) -> Ran {
        self.invoke(permit, input, false).await
    }

    async fn preview(&self, permit: Permit, input: Value) -> Ran {
        self.invoke(permit, input, true).await
    }

    fn confinement(&self) -> Confinement {
        Confinement::Component
    }

    fn is_prepared(&self, _: &Caller) -> bool {
        self.component.code.initialized()
    }

    async fn prepare(&self, _: &Caller) -> Result<(), Failure> {
        self.sandbox.code(&self.component).await.map(drop).map_err(|error| {
            tracing::warn!("cannot load the code of the component {}: {error:#}", self.component.digest);
            not_loaded()
        })
    }
}

pub(crate) fn offer(sandbox: &Arc<Sandbox>, component: Arc<Component>, policy: &Policy) -> Result<Offer> {
    let tools = policy.apply_to(&component.manifest)?;
    Ok(Offer {
        description: component.manifest.description.clone(),
        digest: Some(component.digest.clone()),
        revision: component.digest.clone(),
        keeps_state: component.manifest.keeps_state.clone(),
        states_effects: !component.manifest.plain,
        ..Offer::new(ComponentProvider { sandbox: sandbox.clone(), component }, tools)
    })
}

pub(crate) async fn load(load: Load<'_>, sandbox: &Arc<Sandbox>) -> Result<Offer> {
    let path = load.home.component(load.name);
    let is_pinned = |digest: &str| load.policy.sha256().is_none_or(|pin| pin == digest);
    if let Some(known) = sandbox.recall(&path).filter(|known| is_pinned(&known.digest)) {
        return offer(sandbox, known, load.policy);
    }
    let reading = {
        let sandbox = sandbox.clone();
        let path = path.clone();
        spawn_blocking(move || sandbox.read(&path))
    };
    let is_deleted = || path.try_exists().is_ok_and(|exists| !exists);
    let loaded = match reading.await? {
        Ok((digest, _)) if !is_pinned(&digest) => bail!(
            "the component is not the one that the policy pins: its digest is {digest}\n  --> {}\n\
             help: run `toolcell sync` for the pinned one; or if you trust this one, `toolcell add FILE --name {}`",
            path.display(),
            load.name
        ),
        Ok((digest, wasm)) => {
            sandbox.load(&path, &digest, &wasm).await.with_context(|| format!("cannot load {}", path.display()))
        }
        Err(error) if is_deleted() => {
            Err(anyhow!("{error:#}\nhelp: `toolcell sync` fetches it from its policy's `source`"))
        }
        Err(error) => Err(error),
    };
    // A file that is being written must not take the capability down; a deleted one does.
    let last_good =
        load.before::<ComponentProvider>().filter(|last| !is_deleted() && is_pinned(&last.component.digest));
    match (loaded, last_good) {
        (Err(error), Some(last)) => {
            tracing::warn!(capability = load.name, "{}: still serving the last good component: {error:#}", load.name);
            Ok(Offer { stale: Some(error), ..offer(sandbox, last.component.clone(), load.policy)? })
        }
        (loaded, _) => offer(sandbox, loaded?, load.policy),
    }
}
