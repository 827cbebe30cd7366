//! What a linked component exports, and how each kind of export is described and called.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, InstancePre};

use super::bindings::{completions, prompts, provider, resources};
use super::call::Request;
use super::guest::Guest;
use super::plain::Functions;
use super::{convert, extensions};
use crate::model::{Code, Failure, Manifest, Outcome, Role, blocking, json, limits};

struct Interfaces {
    provider: provider::GuestIndices,
    invoke: ComponentExportIndex,
    resources: Option<resources::GuestIndices>,
    prompts: Option<prompts::GuestIndices>,
    completions: Option<completions::GuestIndices>,
}

enum Exports {
    Capability(Interfaces),
    /// A component that was not written for Toolcell.
    Plain(Functions),
}

pub(super) struct Linked {
    pre: InstancePre<Guest>,
    exports: Exports,
}

impl Linked {
    pub(super) fn new(pre: InstancePre<Guest>) -> Result<Arc<Self>> {
        let component = pre.component();
        let names: Vec<String> =
            component.component_type().exports(pre.engine()).map(|(name, _)| name.into()).collect();
        let has =
            |interface: &str| names.iter().any(|name| name.starts_with(&format!("toolcell:capability/{interface}")));
        let unlike = |error| anyhow!("its exports of toolcell:capability@0.1.0 are not as wit/ has them: {error:#}");
        let exports = if has("") {
            Exports::Capability(Interfaces {
                provider: provider::GuestIndices::new(&pre).map_err(unlike)?,
                invoke: component
                    .get_export_index(None, "toolcell:capability/provider@0.1.0")
                    .and_then(|exported| component.get_export_index(Some(&exported), "invoke"))
                    .context("it exports no `invoke`")?,
                resources: has("resources").then(|| resources::GuestIndices::new(&pre)).transpose().map_err(unlike)?,
                prompts: has("prompts").then(|| prompts::GuestIndices::new(&pre)).transpose().map_err(unlike)?,
                completions: has("completions")
                    .then(|| completions::GuestIndices::new(&pre))
                    .transpose()
                    .map_err(unlike)?,
            })
        } else {
            Exports::Plain(Functions::of(component))
        };
        Ok(Arc::new(Self { pre, exports }))
    }

    /// The manifest of a plain component, which its types and docs give without running it.
    pub(super) fn plain_manifest(&self, wasm: &[u8]) -> Option<Result<Manifest>> {
        let Exports::Plain(functions) = &self.exports else { return None };
        Some(functions.manifest(wasm))
    }

    /// The inner error says what is wrong with the answer.
    pub(super) async fn describe(&self, store: &mut Store<Guest>) -> wasmtime::Result<Result<Manifest, String>> {
        let Exports::Capability(own) = &self.exports else { return Ok(Err("it has no `describe`".into())) };
        let instance = self.pre.instantiate_async(&mut *store).await?;
        let manifest = own.provider.load(&mut *store, &instance)?.call_describe(&mut *store).await?;
        let mut resources = Vec::new();
        let mut prompts = Vec::new();
        if let Some(exported) = &own.resources {
            resources = exported.load(&mut *store, &instance)?.call_describe(&mut *store).await?;
        }
        if let Some(exported) = &own.prompts {
            prompts = exported.load(&mut *store, &instance)?.call_describe(&mut *store).await?;
        }
        let allowance = &mut json::Allowance::of(limits::MANIFEST_BYTES);
        Ok(convert::manifest(manifest, allowance).and_then(|manifest| {
            let resources = extensions::resources(resources, allowance)?;
            let prompts = extensions::prompts(prompts, allowance)?;
            Ok(Manifest { resources, prompts, completes: own.completions.is_some(), ..manifest })
        }))
    }

    /// Makes one call in a fresh instance. `limit` is the policy's `output`.
    pub(super) async fn call(
        &self,
        store: &mut Store<Guest>,
        request: Request,
        limit: usize,
    ) -> wasmtime::Result<Outcome> {
        let Request { name, role, input } = request;
        let own = match &self.exports {
            Exports::Capability(own) => own,
            Exports::Plain(functions) => return Box::pin(functions.call(&self.pre, store, &name, input)).await,
        };
        let instance = self.pre.instantiate_async(&mut *store).await?;
        let grants = store.data().grants.clone();
        let secrets = &grants.granted.secrets;
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        Ok(match (&role, &own.resources, &own.prompts, &own.completions) {
            (Role::Tool, ..) => {
                // The generated bindings would check the type of `describe` too, in every call.
                let invoke = instance.get_typed_func::<(&str, &str), (Result<provider::Output, provider::Failure>,)>(
                    &mut *store,
                    own.invoke,
                )?;
                let input = blocking::run_if(json::is_large(&input), || json::to_text(&{ input }));
                convert::outcome(invoke.call_async(&mut *store, (&name, &{ input })).await?.0, limit, secrets)
            }
            (Role::Resource { mime_type, .. }, Some(exported), ..) => {
                let exported = exported.load(&mut *store, &instance)?;
                let variables = input["variables"].to_string();
                let read = Box::pin(exported.call_read(&mut *store, &name, &variables)).await?;
                extensions::contents(read, text("uri"), mime_type.as_deref(), secrets)
            }
            (Role::Prompt, _, Some(exported), _) => {
                let exported = exported.load(&mut *store, &instance)?;
                extensions::messages(
                    Box::pin(exported.call_render(&mut *store, &name, &input.to_string())).await?,
                    limit,
                    secrets,
                )
            }
            (Role::Completion { of }, _, _, Some(exported)) => {
                let target =
                    if **of == Role::Prompt { completions::Target::Prompt } else { completions::Target::Template };
                let exported = exported.load(&mut *store, &instance)?;
                let others = input["others"].to_string();
                let target = target(name);
                let completing = exported.call_complete(&mut *store, &target, text("argument"), text("typed"), &others);
                Ok(crate::model::Output::of_suggestions(
                    Box::pin(completing).await?.into_iter().map(Value::from).collect(),
                ))
            }
            _ => Err(Failure::new(Code::Internal, "the component lacks the interface that it described.")),
        })
    }
}
