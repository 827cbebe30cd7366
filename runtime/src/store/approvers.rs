//! People at the console: one-time codes, and the sessions that they buy.
//! Like tokens, codes and sessions are stored only as hashes, and apart from them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::{Write, decode};
use super::{Store, StoreError, Transaction};
use crate::model::id;

const CODE_TIME: Duration = Duration::from_secs(15 * 60);
pub(crate) const SESSION_TIME: Duration = Duration::from_secs(12 * 3600);
// Among the keys that a backup leaves out: nobody is signed in to a restored home.
pub(super) const PASSES: &str = "~pass/";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approver {
    pub name: String,
    /// The one tenant whose calls this person sees, if any.
    pub tenant: Option<String>,
    /// Whether they may do more than decide calls.
    pub operator: bool,
}

#[derive(Serialize, Deserialize)]
struct Pass {
    approver: Approver,
    expires_ms: u64,
    /// Of the loopback console, for a code whose link leads there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    realm: Option<String>,
}

fn key(kind: &str, secret: &str) -> String {
    format!("{PASSES}{kind}/{}", id::sha256(secret))
}

impl Pass {
    fn new(approver: Approver, lifetime: Duration, realm: Option<String>) -> Self {
        Self { approver, expires_ms: id::now_ms() + id::millis(lifetime), realm }
    }
}

fn issue(transaction: &mut Transaction, kind: &str, pass: &Pass, event: &str) -> String {
    let secret = hex::encode(rand::random::<[u8; 32]>());
    let approver = &pass.approver;
    transaction.put(key(kind, &secret), pass);
    transaction.record(&Record {
        approver: Some(approver.name.clone()),
        tenant: approver.tenant.clone(),
        ..Record::event(event)
    });
    secret
}

fn unexpired(pass: Option<Pass>) -> Option<Approver> {
    pass.filter(|pass| pass.expires_ms > id::now_ms()).map(|pass| pass.approver)
}

/// A session is found only in the realm that gave it out.
fn session_kind(realm: &str) -> String {
    format!("session/{realm}")
}

impl Store {
    /// A link to `page` that signs this person in once. Making one also clears away what has expired.
    pub(crate) async fn sign_in_link(
        &self,
        page: &str,
        realm: Option<String>,
        approver: &Approver,
    ) -> Result<String, StoreError> {
        let mut transaction = Transaction::new();
        for (key, row) in self.scan_all(PASSES, true).await? {
            if unexpired(Some(decode(&key, &row)?)).is_none() {
                transaction.write(key, Write::Delete);
            }
        }
        let code = issue(&mut transaction, "code", &Pass::new(approver.clone(), CODE_TIME, realm), "link_created");
        self.commit(transaction).await.map(|_| format!("{page}#code={code}"))
    }

    /// Trades a code for a session. One for a loopback console holds only while that is the `loopback` that is served.
    pub(crate) async fn sign_in(
        &self,
        realm: &str,
        loopback: Option<&str>,
        code: &str,
    ) -> Result<Option<String>, StoreError> {
        let key = key("code", code);
        self.update(&key, |pass: Option<Pass>, transaction| {
            let approver = unexpired(pass.filter(|pass| pass.realm.is_none() || pass.realm.as_deref() == loopback))?;
            let session = Pass::new(approver, SESSION_TIME, None);
            Some(issue(transaction.write(&key, Write::Delete), &session_kind(realm), &session, "signed_in"))
        })
        .await
    }

    pub(crate) async fn approver(&self, realm: &str, session: &str) -> Result<Option<Approver>, StoreError> {
        Ok(unexpired(self.row(&key(&session_kind(realm), session)).await?.0))
    }

    /// Ends one session of a realm, or with `None` every session and code.
    pub(crate) async fn sign_out(&self, session: Option<(&str, &str)>) -> Result<(), StoreError> {
        let mut transaction = Transaction { urgent: true, ..Transaction::new() };
        if session.is_none() {
            transaction.record(&Record::event("signed_out"));
        }
        for (key, _) in self
            .scan_all(&session.map_or(PASSES.into(), |(realm, session)| key(&session_kind(realm), session)), false)
            .await?
        {
            transaction.write(key, Write::Delete);
        }
        self.commit(transaction).await.map(drop)
    }
}
