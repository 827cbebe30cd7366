//! Keeping private data from hosts that no policy names.

use std::collections::BTreeMap;

use tokio_util::sync::CancellationToken;

use super::{AllowedRequest, CallGrants};
use crate::config::AfterPrivate;
use crate::model::{id, limits};
use crate::store::Store;
use crate::store::outflow::HeldHost;

/// What the gate knows of a call, for a tool that has a grant to hold back.
#[derive(Clone)]
pub(crate) struct Outflow {
    pub store: Store,
    pub owner: String,
    /// The tools whose private results the caller had before this call.
    pub read_from: Vec<String>,
    /// Whether the tool's own results are private.
    pub is_private: bool,
}

struct Call {
    outflow: Outflow,
    /// The digests of the requests that it was allowed.
    sent: Vec<String>,
    held: Option<HeldRequest>,
}

#[derive(Default)]
pub(super) struct OutflowState {
    /// Those in flight, oldest first. A process does not say which of them a request belongs to.
    calls: BTreeMap<u64, Call>,
    /// Stands for a process between its calls.
    latest: Option<Outflow>,
    begun: u64,
    /// Where the private data came from that this call or process may hold.
    read_from: Vec<String>,
    first_read: Option<CancellationToken>,
}

/// A request that was not sent, for a person to see.
#[derive(Clone, Debug)]
pub(crate) struct HeldRequest {
    pub host: HeldHost,
    pub method: String,
    pub url: String,
    pub read_from: Vec<String>,
}

impl OutflowState {
    fn add_source(&mut self, source: &str) {
        self.first_read.take().inspect(CancellationToken::cancel);
        if !self.read_from.iter().any(|known| known == source) && self.read_from.len() < limits::PRIVATE_TOOLS {
            self.read_from.push(source.into());
        }
    }
}

impl CallGrants {
    /// A process keeps what each of its callers has brought. Returns what `end_outflow` takes.
    pub(crate) fn begin_outflow(&self, outflow: &Outflow) -> u64 {
        let mut state = self.outflow.lock();
        outflow.read_from.iter().for_each(|tool| state.add_source(tool));
        state.begun += 1;
        let number = state.begun;
        state.calls.insert(number, Call { outflow: outflow.clone(), sent: Vec::new(), held: None });
        state.latest = Some(outflow.clone());
        number
    }

    pub(crate) fn end_outflow(&self, call: u64) -> Option<Box<HeldRequest>> {
        let Call { sent, held, .. } = self.outflow.lock().calls.remove(&call)?;
        held.map(|held| Box::new(HeldRequest { host: HeldHost { earlier: sent, ..held.host }, ..held }))
    }

    /// It has been given a folder, its keys or a secret.
    pub(crate) fn note_private_access(&self) {
        if self.granted.holds_back() {
            let mut state = self.outflow.lock();
            if state.latest.as_ref().map_or(self.granted.has_private_data(), |call| call.is_private) {
                state.add_source(&self.capability);
            }
        }
    }

    /// Cancelled when a stream that nobody was asked about could begin to carry private data.
    pub(crate) fn until_private(&self, request: &AllowedRequest) -> CancellationToken {
        let mut state = self.outflow.lock();
        if request.grant.after_private == AfterPrivate::Allow || !state.read_from.is_empty() {
            return CancellationToken::new();
        }
        state.first_read.get_or_insert_default().clone()
    }

    /// Asked before a request's name is resolved.
    pub(crate) async fn may_send(&self, request: &AllowedRequest) -> bool {
        let AllowedRequest { method, url, target, grant } = request;
        let may_go = grant.after_private == AfterPrivate::Allow
            || self.outflow.lock().read_from.is_empty()
            || (grant.after_private == AfterPrivate::Ask && self.has_been_allowed(request).await);
        if !may_go {
            let origin = url.origin().ascii_serialization();
            self.note_denied(method.as_str(), target, || {
                format!(
                    "it may carry private data; `toolcell grant {} --url {origin}` allows that host",
                    self.capability
                )
            });
        } else if grant.secrets.longest() > 0 {
            self.note_private_access();
        }
        may_go
    }

    /// If not, the request is kept for a person to see.
    async fn has_been_allowed(&self, AllowedRequest { method, url, grant, .. }: &AllowedRequest) -> bool {
        let origin = url.origin().ascii_serialization();
        // It is shown, audited and perhaps written into a policy.
        let is_plain = origin.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c));
        if !is_plain || !self.granted.secrets.find(origin.as_bytes()).is_empty() {
            return false;
        }
        let path = grant.written.splitn(4, '/').nth(3).unwrap_or_default();
        let host = HeldHost {
            capability: self.capability.to_string(),
            url: grant.rule.is_every_host().then(|| format!("{origin}/{path}")),
            origin,
            digest: id::sha256(format!("{method} {url}")),
            earlier: Vec::new(),
            methods: grant.methods.iter().map(ToString::to_string).collect(),
            private: grant.private,
            queries: grant.queries,
        };
        let stores: BTreeMap<String, Store> = {
            let state = self.outflow.lock();
            let between_calls = state.latest.iter().filter(|_| state.calls.is_empty());
            let callers = state.calls.values().map(|call| &call.outflow).chain(between_calls);
            callers.map(|caller| (caller.owner.clone(), caller.store.clone())).collect()
        };
        for (owner, store) in &stores {
            let is_allowed = store.use_allowance(owner, &host).await == Ok(true);
            let OutflowState { calls, read_from, .. } = &mut *self.outflow.lock();
            match calls.values_mut().rfind(|call| call.outflow.owner == *owner) {
                Some(call) if is_allowed && call.sent.len() < limits::PRIVATE_TOOLS => {
                    call.sent.push(host.digest.clone())
                }
                Some(call) if !is_allowed && call.held.is_none() => {
                    let url = self.granted.secrets.redact(url.as_str());
                    call.held = Some(HeldRequest {
                        host: host.clone(),
                        method: method.to_string(),
                        url,
                        read_from: read_from.clone(),
                    });
                }
                _ => {}
            }
            if !is_allowed {
                return false;
            }
        }
        !stores.is_empty()
    }
}
