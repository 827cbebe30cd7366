//! Who has been given private data, and which hosts a person has let it go to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::{Write, decode};
use super::{Store, StoreError, Transaction};
use crate::model::{Caller, id, limits};

/// Until when each tool's results count.
type Reads = BTreeMap<String, u64>;
/// Until when each origin, or each single request by its digest, may be sent to.
type Allowances = BTreeMap<String, u64>;

/// A request that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldHost {
    pub capability: String,
    pub origin: String,
    /// Of its method and its whole URL.
    pub digest: String,
    /// Those of the requests that its call was allowed before it, and will send again.
    pub earlier: Vec<String>,
    /// The grant that covers it, narrowed to its origin, if that is for every host.
    pub url: Option<String>,
    pub methods: Vec<String>,
    pub private: bool,
    pub queries: bool,
}

/// An origin that a caller's requests may go to for a day.
pub(crate) struct AllowedHost {
    pub owner: String,
    pub capability: String,
    pub origin: String,
    pub expires_ms: u64,
}

impl AllowedHost {
    pub(crate) fn id(&self) -> String {
        id::sha256(format!("{} {} {}", self.owner, self.capability, self.origin))[..16].into()
    }
}

pub(super) const ALLOWED: &str = "outflow/allowed/";

fn reads_key(owner: &str) -> String {
    format!("outflow/read/{owner}")
}

fn allowances_key(owner: &str, capability: &str) -> String {
    format!("{ALLOWED}{owner}/{capability}")
}

/// Adds an entry, and drops those that have ended, and past `most` the one that ends first.
fn extend(entries: &mut BTreeMap<String, u64>, key: &str, millis: u64, most: usize) {
    let now = id::now_ms();
    entries.retain(|_, until| *until > now);
    let first = entries.iter().min_by_key(|(_, until)| **until).map(|(key, _)| key.clone());
    first.filter(|_| entries.len() >= most).map(|first| entries.remove(&first));
    entries.insert(key.into(), now + millis);
}

impl Store {
    pub(crate) async fn note_private_read(&self, owner: &str, tool: &str) -> Result<(), StoreError> {
        let key = reads_key(owner);
        let millis = id::millis(limits::PRIVATE_TIME + limits::PRIVATE_NOTE_TIME);
        self.update(&key, |reads: Option<Reads>, transaction| {
            let mut reads = reads.unwrap_or_default();
            extend(&mut reads, tool, millis, limits::PRIVATE_TOOLS);
            transaction.put(&key, &reads).urgent = true;
        })
        .await
    }

    /// The tools whose private results the owner has been given lately.
    pub(crate) async fn private_reads(&self, owner: &str) -> Result<Vec<String>, StoreError> {
        let reads: Reads = self.row(&reads_key(owner)).await?.0.unwrap_or_default();
        Ok(reads.into_iter().filter(|(_, until)| *until > id::now_ms()).map(|(tool, _)| tool).collect())
    }

    /// What allows this very request once, or else its origin for a day.
    pub(super) async fn stage_allowance(
        &self,
        owner: &str,
        host: &HeldHost,
        once: bool,
    ) -> Result<Transaction, StoreError> {
        let key = allowances_key(owner, &host.capability);
        let (allowed, seen) = self.row::<Allowances>(&key).await?;
        let mut allowed = allowed.unwrap_or_default();
        for entry in host.earlier.iter().chain([if once { &host.digest } else { &host.origin }]) {
            extend(&mut allowed, entry, id::millis(limits::PRIVATE_TIME), limits::ALLOWED_HOSTS);
        }
        let mut transaction = Transaction::new();
        transaction.check(&key, seen).put(&key, &allowed);
        Ok(transaction)
    }

    pub(crate) async fn allowed_hosts(&self) -> Result<Vec<AllowedHost>, StoreError> {
        let mut hosts = Vec::new();
        for (key, row) in self.scan_all(ALLOWED, true).await? {
            let (owner, capability) = key[ALLOWED.len()..].split_once('/').unwrap_or_default();
            for (origin, expires_ms) in decode::<Allowances>(&key, &row)? {
                if origin.contains("://") && expires_ms > id::now_ms() {
                    hosts.push(AllowedHost { owner: owner.into(), capability: capability.into(), origin, expires_ms });
                }
            }
        }
        Ok(hosts)
    }

    /// Returns whether it was still allowed.
    pub(crate) async fn revoke_host(&self, host: &AllowedHost) -> Result<bool, StoreError> {
        let key = allowances_key(&host.owner, &host.capability);
        let Caller { account, tenant, .. } = Caller::of_owner(&host.owner);
        let record = Record {
            account,
            tenant,
            standing: Some(host.id()),
            capability: Some(host.capability.clone()),
            reason: Some(format!("requests to {}", host.origin)),
            ..Record::event("standing_revoked")
        };
        self.update(&key, |allowed: Option<Allowances>, transaction| {
            let mut allowed = allowed.unwrap_or_default();
            let was_allowed = allowed.remove(&host.origin).is_some();
            if was_allowed {
                transaction.put(&key, &allowed).record(&record).urgent = true;
            }
            was_allowed
        })
        .await
    }

    /// Whether a person has allowed the request. What was allowed once is used up.
    pub(crate) async fn use_allowance(&self, owner: &str, host: &HeldHost) -> Result<bool, StoreError> {
        let key = allowances_key(owner, &host.capability);
        self.update(&key, |allowed: Option<Allowances>, transaction| {
            let mut allowed = allowed.unwrap_or_default();
            allowed.retain(|_, until| *until > id::now_ms());
            if allowed.contains_key(&host.origin) {
                return true;
            }
            let was_allowed = allowed.remove(&host.digest).is_some();
            match was_allowed {
                true if allowed.is_empty() => _ = transaction.write(&key, Write::Delete),
                true => _ = transaction.put(&key, &allowed),
                false => {}
            }
            was_allowed
        })
        .await
    }
}
