//! The right to run one call. A provider runs nothing without it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::{Grants, Limits, Pin};
use crate::grants::Outflow;
use crate::model::{Asker, Caller, Kind, LogSink, ProgressSink, Role};
use crate::store::keyvalue::KeyTransaction;
use crate::telemetry::TraceParent;

/// Everything that a call is given, beside its input.
pub(crate) struct Invocation {
    pub capability: Arc<str>,
    pub pin: Pin,
    pub role: Role,
    pub kind: Kind,
    pub destructive: bool,
    pub caller: Arc<Caller>,
    pub grants: Arc<Grants>,
    pub limits: Limits,
    pub keys: Option<KeyTransaction>,
    pub request_id: Option<String>,
    pub progress: Option<ProgressSink>,
    pub log: Option<LogSink>,
    pub asker: Option<Asker>,
    pub outflow: Option<Box<Outflow>>,
    pub span: Option<TraceParent>,
    pub stop: CancellationToken,
}

/// Only an [`Issuer`] makes one, and a call uses it up. It is boxed, since it moves through every stage.
pub(crate) struct Permit(Box<Invocation>);

impl Permit {
    pub(super) fn into_invocation(self) -> Invocation {
        *self.0
    }

    /// For a call that has run already, of which only the changes are still to land.
    pub(crate) fn into_keys(self) -> Option<KeyTransaction> {
        self.0.keys
    }
}

/// The host makes one and gives it to the gate, whose last stage alone uses it. `clippy.toml` forbids any other use.
pub(crate) struct Issuer(());

impl Issuer {
    pub(crate) fn new() -> Self {
        Self(())
    }

    pub(crate) fn permit(&self, invocation: Invocation) -> Permit {
        Permit(Box::new(invocation))
    }
}
