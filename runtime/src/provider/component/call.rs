//! One call in a fresh instance, and the error code for each way that it can end.

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;
use wasmtime::{GcHeapOutOfMemory, Store, Trap};

use super::Sandbox;
use super::exports::Linked;
use super::files::OutOfDescriptors;
use super::guest::{self, Guest};
use super::memory::MemoryRefused;
use crate::config::Limits;
use crate::grants::CallGrants;
use crate::model::{Code, Failure, Manifest, Role, Usage, limits, text};
use crate::provider::{Invocation, Permit, Ran};
use serde_json::Value;

/// What a guest is asked, under its own name for it.
pub(super) struct Request {
    pub name: String,
    pub role: Role,
    pub input: Value,
}

pub(super) struct FolderOptions {
    pub in_overlay: bool,
    pub scratch: bool,
    pub slashes: bool,
}

/// Why a guest did not return.
enum Halt {
    Trapped(wasmtime::Error),
    Stopped,
}

fn host_failed() -> Ran {
    Err(Failure::new(Code::Internal, "the host failed while it ran the call.")).into()
}

impl Sandbox {
    pub(super) async fn invoke(&self, code: Arc<Linked>, permit: Permit, input: Value, folders: FolderOptions) -> Ran {
        let Invocation {
            capability,
            pin,
            role,
            kind,
            caller,
            grants,
            limits: bounds,
            keys,
            request_id,
            progress,
            log,
            outflow,
            stop,
            ..
        } = permit.into_invocation();
        let grants = CallGrants::new(capability, caller, grants, kind);
        let outflow = outflow.map(|outflow| grants.begin_outflow(&outflow));
        let is_secret = |(_, value): &(String, String)| !grants.granted.secrets.find(value.as_bytes()).is_empty();
        if outflow.is_some() && grants.granted.env.iter().any(is_secret) {
            grants.note_private_access();
        }
        let Ok(mut store) = Guest::store(self, grants, &bounds, |_| ()) else {
            return host_failed();
        };
        let guest = store.data_mut();
        guest.files.scratch_parent = folders.scratch.then(|| self.scratch_parent.clone());
        guest.files.slashed = folders.slashes.then(Vec::new);
        if folders.in_overlay {
            guest.files.use_overlay();
        }
        guest.keys = keys;
        guest.request_id = request_id;
        guest.progress = progress;
        log.into_iter().for_each(|sink| guest.printed.also_to(sink, &guest.grants.granted.secrets));
        let request = Request { name: pin.remote, role, input };
        let running = Box::pin(async move {
            let returned = until(&stop, pin!(code.call(&mut store, request, bounds.output))).await;
            let (printed, usage) = remains(&store, &bounds);
            let outcome = returned.unwrap_or_else(|halt| Err(explain(halt, &bounds, &printed)));
            let held = outflow.and_then(|call| store.data().grants.end_outflow(call));
            let guest = store.data_mut();
            Ran { outcome, usage, printed, held, keys: guest.keys.take(), overlay: guest.files.take_overlay() }
        });
        self.scheduler.run(running).await.unwrap_or_else(host_failed)
    }

    /// Asks a component what it offers, with no grants, a fixed clock and fixed randomness.
    pub(super) async fn describe(&self, code: &Arc<Linked>) -> Result<Manifest> {
        let bounds = Limits {
            fuel: limits::DESCRIBE_FUEL,
            memory: limits::DESCRIBE_MEMORY,
            timeout: limits::DESCRIBE_TIME,
            output: limits::MANIFEST_BYTES,
        };
        let mut store = Guest::store(self, CallGrants::none(), &bounds, guest::fix_clock_and_randomness)?;
        let code = code.clone();
        let running = Box::pin(async move {
            let returned = tokio::time::timeout(bounds.timeout, code.describe(&mut store)).await;
            let returned = returned.map_err(|_| Failure::timeout(bounds.timeout, false))?;
            returned.map_err(|trap| explain(Halt::Trapped(trap), &bounds, &remains(&store, &bounds).0))
        });
        match self.scheduler.run(running).await {
            Some(Ok(manifest)) => manifest.map_err(|why| anyhow!("its `describe` is wrong: {why}")),
            Some(Err(failure @ Failure { code: Code::Crashed, .. })) => {
                Err(anyhow!("its `describe` failed: {}", failure.message))
            }
            Some(Err(failure)) => {
                Err(anyhow!("its `describe` passed a limit ({}); it should only list the tools", failure.code))
            }
            None => Err(anyhow!("the host failed while it ran `describe`")),
        }
    }
}

/// It stops instantiation and host calls too, since the whole future is dropped.
async fn until<T>(stop: &CancellationToken, guest: impl Future<Output = wasmtime::Result<T>>) -> Result<T, Halt> {
    stop.run_until_cancelled(guest).await.ok_or(Halt::Stopped)?.map_err(Halt::Trapped)
}

fn remains(store: &Store<Guest>, bounds: &Limits) -> (String, Usage) {
    let guest = store.data();
    let usage = Usage {
        fuel: store.get_fuel().ok().map(|left| bounds.fuel.saturating_sub(left)),
        peak_memory: Some(guest.memory.used as u64),
        accesses: guest.grants.take_accesses(),
    };
    (guest.printed.text(&guest.grants.granted.secrets), usage)
}

fn explain(halt: Halt, bounds: &Limits, printed: &str) -> Failure {
    let past = |code, what: String, key: &str| {
        Failure::new(code, format!("the tool {what}. Ask for less, or raise `{key}` under [limits] in its policy."))
    };
    let error = match halt {
        Halt::Stopped => return Failure::cancelled(),
        Halt::Trapped(error) => error,
    };
    let exit = error.downcast_ref::<wasmtime_wasi::I32Exit>().map(|exit| format!("it exited with status {}", exit.0));
    let cause = exit.unwrap_or_else(|| error.root_cause().to_string());
    let short_of = |what: &str| {
        let message = format!(
            "other calls hold the server's {what}, so this one was stopped part-way. Try again later; if it changes things, check first."
        );
        Failure::new(Code::Unavailable, message)
    };
    // wasmtime keeps to itself why a collected heap could not grow.
    let of_heap = error.is::<GcHeapOutOfMemory<()>>().then_some(&MemoryRefused::OwnLimit);
    if let Some(refusal) = error.downcast_ref::<MemoryRefused>().or(of_heap) {
        match refusal {
            MemoryRefused::OwnLimit => past(
                Code::MemoryExceeded,
                format!("needed more than {} of memory", text::size(bounds.memory as u64)),
                "memory",
            ),
            MemoryRefused::Share => Failure::new(
                Code::MemoryExceeded,
                "the tool needed more memory than the server gives one call. Ask for less, or raise `total_memory` under [limits] in toolcell.toml.",
            ),
            MemoryRefused::InUse => short_of("memory"),
        }
    } else if error.is::<OutOfDescriptors>() {
        short_of("open files")
    } else if error.downcast_ref::<Trap>() == Some(&Trap::OutOfFuel) {
        past(Code::FuelExhausted, format!("used up its {} units of fuel", bounds.fuel), "fuel")
    } else if cause.contains("fuel allocated for hostcalls") {
        // wasmtime's type for this is private.
        Failure::output_too_large(bounds.output)
    } else {
        let mut message = format!(
            "the tool crashed ({}). The same input will probably crash it again.",
            text::one_line(text::cut(&cause, 300))
        );
        if !printed.is_empty() {
            message += "\nIt printed last:\n";
            message += &printed[printed.ceil_char_boundary(printed.len().saturating_sub(limits::KIB))..];
        }
        Failure::new(Code::Crashed, message)
    }
}
