//! Pairing codes: short, single-use, and traded for a token.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::{Write, decode};
use super::tokens::Token;
use super::{Store, StoreError, Transaction};
use crate::model::{Caller, id, limits};

/// Among the keys that a backup leaves out.
pub(super) const PREFIX: &str = "~pair/";
/// Crockford's base 32, which has no two characters that look alike.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

#[derive(Serialize, Deserialize)]
struct Pairing {
    /// Its times are set when the code is used.
    token: Token,
    lifetime_ms: Option<u64>,
    expires_ms: u64,
}

/// The same for a code however it is typed.
fn key(code: &str) -> String {
    let typed = code.chars().filter(char::is_ascii_alphanumeric).map(|c| match c.to_ascii_uppercase() {
        'O' => '0',
        'I' | 'L' => '1',
        other => other,
    });
    format!("{PREFIX}{}", id::sha256(typed.collect::<String>()))
}

impl Store {
    /// Deletes the codes that have expired, and those of this caller's page. Returns how many remain.
    pub(super) async fn clear_pairings(
        &self,
        caller: &Caller,
        transaction: &mut Transaction,
    ) -> Result<usize, StoreError> {
        let mut remaining = 0;
        for (key, row) in self.scan_all(PREFIX, true).await? {
            let pairing: Pairing = decode(&key, &row)?;
            if pairing.expires_ms <= id::now_ms() || pairing.token.is_of_page(caller) {
                transaction.write(key, Write::Delete);
            } else {
                remaining += 1;
            }
        }
        Ok(remaining)
    }

    /// A code and when it expires, unless too many are open.
    pub(crate) async fn create_pairing(
        &self,
        caller: Caller,
        lifetime: Option<Duration>,
        label: Option<String>,
    ) -> Result<Option<(String, u64)>, StoreError> {
        let mut transaction = Transaction::new();
        if self.clear_pairings(&caller, &mut transaction).await? >= limits::PAIRINGS {
            return Ok(None);
        }
        let mut code: String =
            rand::random::<[u8; 8]>().iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
        code.insert(4, '-');
        let token = Token::new(caller, None, label);
        let expires_ms = id::now_ms() + id::millis(limits::PAIRING_TIME);
        transaction.record(&Record { token: None, ..token.event("pairing_created") });
        transaction.put(key(&code), &Pairing { token, lifetime_ms: lifetime.map(id::millis), expires_ms });
        self.commit(transaction).await.map(|_| Some((code, expires_ms)))
    }

    /// Trades a code for a token and its secret text. The label is for a code that was made without one.
    pub(crate) async fn redeem_pairing(
        &self,
        code: &str,
        label: Option<String>,
    ) -> Result<Option<(Token, String)>, StoreError> {
        let key = key(code);
        self.update(&key, |pairing: Option<Pairing>, transaction| {
            let Pairing { token, lifetime_ms, .. } = pairing.filter(|pairing| pairing.expires_ms > id::now_ms())?;
            let expires_ms = lifetime_ms.map(|lifetime| id::now_ms().saturating_add(lifetime));
            let token =
                Token { created_ms: id::now_ms(), expires_ms, label: token.label.clone().or(label.clone()), ..token };
            let secret = token.issue(transaction.write(&key, Write::Delete));
            Some((token, secret))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::suite::with_store;

    #[tokio::test]
    async fn a_code_reads_the_same_however_it_is_typed_and_expires() {
        assert_eq!(key(" ab0l-o1xy\r\n"), key("AB01-01XY"));
        with_store(async |store| {
            let (code, _) = store.create_pairing(Caller::local(), None, None).await.unwrap().unwrap();
            let age = |pairing: Option<Pairing>, transaction: &mut Transaction| {
                transaction.put(key(&code), &Pairing { expires_ms: id::now_ms(), ..pairing.unwrap() });
            };
            store.update(&key(&code), age).await.unwrap();
            assert!(store.redeem_pairing(&code, None).await.unwrap().is_none());
        })
        .await;
    }
}
