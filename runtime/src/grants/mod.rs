//! What a path, a URL or a key may do in one call. Providers ask here, and turn a denial into their own kind of error.

mod clients;
mod connections;
mod covers;
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hints;
mod index;
mod network;
mod outflow;
mod response;
mod scrubber;
mod size;
mod tunnel;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use self::clients::Clients;
pub(crate) use self::connections::{Connection, Reach};
pub(crate) use self::covers::{Cover, covers_in};
pub(crate) use self::files::{DRAFT_PREFIX, PathDenial, Use, is_draft};
pub(crate) use self::index::drop_old_indexes;
pub(crate) use self::network::{AllowedRequest, NotPublic, UrlDenial};
use self::outflow::OutflowState;
pub(crate) use self::outflow::{HeldRequest, Outflow};
pub(crate) use self::response::{BadResponse, decompressed, screen_headers, screened_body};
pub(crate) use self::size::FolderSize;
use crate::config::Grants;
use crate::model::{Accesses, Caller, Kind};

/// A capability's grants as they hold for one call or one process, and what that has reached for.
pub(crate) struct CallGrants {
    pub capability: Arc<str>,
    pub caller: Arc<Caller>,
    pub granted: Arc<Grants>,
    kind: Kind,
    accesses: Mutex<Accesses>,
    outflow: Mutex<OutflowState>,
    /// Woken by each access.
    pub noted: Notify,
}

impl CallGrants {
    pub(crate) fn new(capability: Arc<str>, caller: Arc<Caller>, granted: Arc<Grants>, kind: Kind) -> Self {
        Self {
            capability,
            caller,
            granted,
            kind,
            accesses: Mutex::default(),
            outflow: Mutex::default(),
            noted: Notify::new(),
        }
    }

    pub(crate) fn none() -> Self {
        Self::new("".into(), Arc::default(), Arc::default(), Kind::Query)
    }

    pub(crate) fn note_granted(&self, action: &str, target: &str) {
        match self.granted.secrets.longest() {
            0 => self.accesses.lock().granted(action, target),
            _ => self.accesses.lock().granted(action, &self.granted.secrets.redact(target)),
        }
        self.noted.notify_one();
    }

    /// `hint` tells the operator why, and what would allow it.
    pub(crate) fn note_denied(&self, action: &str, target: &str, hint: impl FnOnce() -> String) {
        let hide = |text: &str| self.granted.secrets.redact(text);
        self.accesses.lock().denied(&hide(action), &hide(target), || hide(&hint()));
        self.noted.notify_one();
    }

    pub(crate) fn take_accesses(&self) -> Accesses {
        std::mem::take(&mut self.accesses.lock())
    }

    pub(crate) fn may_open_bucket(&self, bucket: &str) -> bool {
        let is_granted = self.granted.keyvalue.is_some();
        if !is_granted {
            self.note_denied("open", &format!("keyvalue:{bucket}"), || hints::keyvalue(&self.capability));
        }
        is_granted
    }

    /// Keys may be private, so only their bucket is noted.
    pub(crate) fn may_use_keys(&self, bucket: &str, write: bool) -> bool {
        let action = if write { "write" } else { "read" };
        let target = format!("keyvalue:{bucket}");
        match self.granted.keyvalue {
            None => self.note_denied(action, &target, || hints::keyvalue(&self.capability)),
            Some(_) if write && !self.kind.writes() => self.note_denied(action, &target, || hints::QUERY.into()),
            Some(_) => {
                self.note_private_access();
                self.note_granted(action, &target);
                return true;
            }
        }
        false
    }
}
