//! The store's messages and backups, and stand-ins for its back ends.

#[path = "../../../runtime/src/store/backup.rs"]
mod backup;
#[path = "../../../runtime/src/store/chain.rs"]
mod chain;
#[path = "../../../runtime/src/store/interface.rs"]
mod interface;
pub(crate) mod properties;

use std::path::Path;
use std::sync::Arc;

use chain::Link;
use interface::{Backend, Op, Reply, Store, StoreError};

mod embedded {
    pub(super) type Embedded = super::Absent<u64>;
}

mod postgres {
    pub(super) type Postgres = super::Absent<usize>;
}

mod audit {
    pub(crate) type Record = ();

    #[derive(Debug, thiserror::Error)]
    pub(crate) enum VerifyError {
        #[error(transparent)]
        Store(#[from] super::StoreError),
    }
}

/// A back end that is never opened. `T` only tells the two apart.
struct Absent<T>(T);

impl embedded::Embedded {
    async fn open(_: &Path, _: u64) -> Result<Self, StoreError> {
        unreachable!("no store is opened")
    }
}

impl postgres::Postgres {
    async fn open(_: &str, _: usize, _: &Path) -> Result<Self, StoreError> {
        unreachable!("no store is opened")
    }
}

#[async_trait::async_trait]
impl<T: Send + Sync> Backend for Absent<T> {
    async fn execute(&self, _: Arc<Op>) -> Result<Reply, StoreError> {
        unreachable!("no store is opened")
    }

    fn process(&self) -> &str {
        unreachable!("no store is opened")
    }

    async fn is_alive(&self, _: &str) -> bool {
        unreachable!("no store is opened")
    }

    async fn close(&self) {}
}

impl Store {
    async fn walk_log(
        &self,
        _: &Link,
        _: u64,
        _: impl FnMut(&str, &Link) -> Result<(), audit::VerifyError>,
    ) -> Result<Link, audit::VerifyError> {
        unreachable!("no store is opened")
    }
}
