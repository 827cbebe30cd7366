//! From a credential to a caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::{Caller, Code, Failure, id};
use crate::store::Store;
use crate::store::tokens::{self, Token};

/// How long a token is trusted without asking the store, and how often a running call or an open
/// stream asks again. Together they stay under a second.
const RECHECK: Duration = Duration::from_millis(350);
/// How often a token's use is written down.
const USE_MS: u64 = 60_000;
/// Past this many remembered tokens, the stale ones are dropped.
const REMEMBERED: usize = 10_000;

/// What a door was shown.
#[derive(Clone)]
pub(crate) enum Credential {
    /// A caller that needs no check: anonymous, local, or vouched for by the embedding application.
    Known(Arc<Caller>),
    /// The caller of an access token that the door has checked, and when that expires.
    Until(Arc<Caller>, u64),
    /// A bearer token's hash. Its text goes no further than the door.
    Token(Arc<str>),
}

impl Credential {
    pub(crate) fn bearer(secret: &str) -> Self {
        Self::Token(tokens::hash(secret).into())
    }
}

impl From<Caller> for Credential {
    fn from(caller: Caller) -> Self {
        Self::Known(Arc::new(caller))
    }
}

struct Checked {
    token: Token,
    caller: Arc<Caller>,
    at: Instant,
    /// Whether its last use is to be written down, at its next use.
    is_use_due: AtomicBool,
}

pub(crate) struct Identity {
    store: Store,
    /// By the token's hash.
    remembered: Mutex<HashMap<Arc<str>, Arc<Checked>>>,
}

fn refused(why: &str) -> Failure {
    Failure::new(
        Code::Unauthenticated,
        format!("the token {why}. Pair again, or ask the operator for a new one (`toolcell token create`)."),
    )
}

impl Identity {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, remembered: Mutex::default() }
    }

    /// The token, unless it is unknown or revoked.
    async fn unrevoked(&self, hash: &Arc<str>, trusted_for: Duration) -> Result<Arc<Checked>, Failure> {
        let remembered = self.remembered.lock().get(hash).filter(|checked| checked.at.elapsed() < trusted_for).cloned();
        let checked = match remembered {
            Some(checked) => checked,
            None => {
                let at = Instant::now();
                let token = Box::pin(self.store.token(hash)).await?.ok_or_else(|| refused("is not valid"))?;
                let is_use_due = token.used_ms.is_none_or(|used| used + USE_MS < id::now_ms()).into();
                let checked = Arc::new(Checked { caller: Arc::new(token.caller()), token, at, is_use_due });
                let mut known = self.remembered.lock();
                if known.len() >= REMEMBERED {
                    known.retain(|_, checked| checked.at.elapsed() < RECHECK);
                }
                // An answer that was slow must not bring back a token that a later one found revoked.
                if known.get(hash).is_none_or(|other| other.at < at) {
                    known.insert(hash.clone(), checked.clone());
                }
                checked
            }
        };
        if checked.token.revoked_ms.is_some() { Err(refused("was revoked")) } else { Ok(checked) }
    }

    /// A wrong token is refused, never taken for no token.
    pub(crate) async fn identify(&self, credential: &Credential) -> Result<Arc<Caller>, Failure> {
        match credential {
            Credential::Until(_, expires_ms) if *expires_ms <= id::now_ms() => {
                Err(Failure::new(Code::Unauthenticated, "the access token has expired. Sign in again."))
            }
            Credential::Known(caller) | Credential::Until(caller, _) => Ok(caller.clone()),
            Credential::Token(hash) => Ok(self.unexpired(hash).await?.caller.clone()),
        }
    }

    /// As `identify`, for a call or a listing, which counts as a use of its token.
    pub(crate) async fn identify_use(&self, credential: &Credential) -> Result<Arc<Caller>, Failure> {
        let Credential::Token(hash) = credential else { return self.identify(credential).await };
        let checked = self.unexpired(hash).await?;
        if checked.is_use_due.load(Relaxed) && checked.is_use_due.swap(false, Relaxed) {
            // The request does not depend on it.
            let _ = Box::pin(self.store.note_token_use(hash)).await;
        }
        Ok(checked.caller.clone())
    }

    async fn unexpired(&self, hash: &Arc<str>) -> Result<Arc<Checked>, Failure> {
        Some(self.unrevoked(hash, RECHECK).await?)
            .filter(|checked| !checked.token.is_expired())
            .ok_or_else(|| refused("has expired"))
    }

    /// As `identify`, but from the store itself: for a call that has waited, and is about to run.
    pub(crate) async fn identify_afresh(&self, credential: &Credential) -> Result<Arc<Caller>, Failure> {
        if let Credential::Token(hash) = credential {
            self.unrevoked(hash, Duration::ZERO).await?;
        }
        self.identify(credential).await
    }

    /// Ends when the credential is revoked, or, if `or_expired`, when it expires.
    pub(crate) async fn lapsed(&self, credential: &Credential, or_expired: bool) -> Failure {
        loop {
            tokio::time::sleep(RECHECK).await;
            let checked = match credential {
                Credential::Token(_) | Credential::Until(..) if or_expired => self.identify(credential).await.err(),
                Credential::Token(hash) => self.unrevoked(hash, RECHECK).await.err(),
                _ => std::future::pending().await,
            };
            if let Some(failure) = checked.filter(|failure| failure.code == Code::Unauthenticated) {
                return failure;
            }
        }
    }
}
