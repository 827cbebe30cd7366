//! Letting calls that would conflict take turns.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub(super) type Turn = OwnedMutexGuard<()>;
type Queue = tokio::sync::Mutex<()>;
/// An owner or a tenant, and a capability.
type Key = (Option<String>, Arc<str>);

#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Key, Weak<Queue>>>);

/// While any is kept, [`Turns::is_wanted`] says so.
pub(super) struct Place(Arc<Queue>);

impl Place {
    pub(super) fn turn(&self) -> impl Future<Output = Turn> + use<> {
        self.0.clone().lock_owned()
    }
}

impl Turns {
    pub(super) fn place(&self, key: Key) -> Place {
        let mut turns = self.0.lock();
        turns.retain(|_, queue| queue.strong_count() > 0);
        let known = turns.entry(key).or_default();
        let queue = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&queue);
        Place(queue)
    }

    pub(super) fn is_wanted(&self, key: &Key) -> bool {
        self.0.lock().get(key).is_some_and(|queue| queue.strong_count() > 0)
    }
}
