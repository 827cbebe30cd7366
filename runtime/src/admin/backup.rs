//! Changes to the store as a whole: restoring a backup, recovering from damage, and pruning the audit.

use std::io::Read;

use anyhow::Result;

use super::Admin;
use super::record::Unrecorded;
use crate::store::audit::Record;
use crate::store::{Recovered, StoreError};

impl Admin {
    pub(crate) async fn restore(&self, backup: Box<dyn Read>) -> Result<()> {
        let store = self.store.get(&self.home).await?;
        let one_at_a_time = self.lock("records").await?;
        self.drain(&store).await?;
        // An import that is cut short leaves an empty log, so the records that it replaces wait as files meanwhile.
        let replaced = store.set_up_log().await?;
        let keep = |record: &String| {
            self.spool(&Unrecorded::Replaced { record: serde_json::from_str(record)?, head: replaced.head.clone() })
        };
        let copies = replaced.records.iter().map(keep).collect::<Result<Vec<_>>>()?;
        let secrets = store.import(&self.home.state(), backup).await?;
        copies.iter().try_for_each(std::fs::remove_file)?;
        self.note(Record::event("imported"))?;
        drop(one_at_a_time);
        self.commit_records().await;
        // Or the console's first look would have to. It says why, if this fails.
        let _ = store.count_activity(crate::store::activity::STEP).await;
        if !secrets.is_empty() {
            // A secret that this home has already is newer than the backup's.
            self.change_secrets(|stored| *stored = secrets.into_iter().chain(std::mem::take(stored)).collect()).await?;
        }
        Ok(())
    }

    pub(crate) async fn recover(&self) -> Result<Recovered, StoreError> {
        let store = self.store.get(&self.home).await?;
        let recovered = store.acting_as(&self.actor.to_string()).recover().await?;
        self.commit_records().await;
        Ok(recovered)
    }

    /// Drops the audit's records from before this time, and returns how many.
    pub(crate) async fn prune_audit(&self, before_ms: u64) -> Result<u64> {
        Ok(self.store().await?.prune_log_before(before_ms).await?)
    }
}
