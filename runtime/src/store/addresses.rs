//! Where the home's live servers can be reached. A backup leaves these rows out.

use super::interface::{Write, decode};
use super::{Store, StoreError, Transaction};

const SERVERS: &str = "~server/";

impl Store {
    /// Gives this process's origin, and forgets those of dead ones.
    pub(crate) async fn announce(&self, origin: &str) -> Result<(), StoreError> {
        let mut transaction = Transaction { durable: false, ..Transaction::new() };
        for (key, _) in self.scan_all(SERVERS, false).await? {
            if !self.is_alive(&key[SERVERS.len()..]).await {
                transaction.write(key, Write::Delete);
            }
        }
        transaction.put(format!("{SERVERS}{}", self.process()), &origin);
        self.commit(transaction).await.map(drop)
    }

    /// The origin of the oldest live server.
    pub(crate) async fn announced(&self) -> Result<Option<String>, StoreError> {
        for (key, row) in self.scan_all(SERVERS, true).await? {
            if self.is_alive(&key[SERVERS.len()..]).await {
                return decode(&key, &row).map(Some);
            }
        }
        Ok(None)
    }
}
