//! Pairing: a short code that a person carries from a page to `toolcell pair`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Actor;
use crate::config::Rate;
use crate::identity::Addresses;
use crate::model::{Caller, Code, Failure, id, limits};
use crate::store::Store;
use crate::store::tokens::Token;

/// Addresses share this many rate rows, so that no number of them can fill the store.
const ADDRESS_ROWS: u128 = 4_093;

fn address_row(address: IpAddr) -> u128 {
    let bits = match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    bits % ADDRESS_ROWS
}

/// The number of active tokens, by owner and page's origin.
type Paired = HashMap<(String, String), usize>;

pub(crate) struct Pairing {
    store: Store,
    addresses: Arc<Addresses>,
    /// With when they were counted. Every open page asks for them.
    paired: parking_lot::Mutex<Option<(Instant, Paired)>>,
    reading: tokio::sync::Mutex<()>,
}

impl Pairing {
    pub(crate) fn new(store: Store, addresses: Arc<Addresses>) -> Self {
        Self { store, addresses, paired: Default::default(), reading: Default::default() }
    }

    /// How many agents are paired to this caller's page, as of a moment ago. One page at a time waits for the store.
    pub(crate) async fn paired_to(&self, caller: &Caller) -> Result<usize, Failure> {
        let key = |caller: Caller| Some((caller.owner()?, caller.page?.origin));
        let is_stale = || self.paired.lock().as_ref().is_none_or(|(at, _)| at.elapsed() > Duration::from_secs(1));
        if let Some(_only_reader) = is_stale().then(|| self.reading.try_lock().ok()).flatten() {
            let mut counts = HashMap::new();
            for token in self.store.tokens().await?.into_iter().filter(|token| token.status() == "active") {
                key(token.caller()).into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
            }
            *self.paired.lock() = Some((Instant::now(), counts));
        }
        let paired = self.paired.lock();
        let (_, counts) = paired.as_ref().ok_or_else(|| Failure::new(Code::Unavailable, "they are being counted."))?;
        Ok(key(caller.clone()).and_then(|key| counts.get(&key).copied()).unwrap_or(0))
    }

    async fn count_pairing(&self, name: &str, calls: u32) -> Result<(), Failure> {
        let rate = Rate { calls, period: Duration::from_secs(60) };
        let Some(wait) = self.store.count_call(&format!("toolcell-pair/{name}"), rate).await? else { return Ok(()) };
        let seconds = wait.as_secs() + 1;
        let failure = Failure::new(Code::RateLimited, "there were too many attempts to pair");
        Err(Failure { retry_after: Some(seconds), ..failure.advice(format!("Try again in {seconds} s.")) })
    }

    /// A code for a token of this caller, with the command that uses it.
    pub(crate) async fn offer(
        &self,
        actor: &Actor,
        caller: Caller,
        lifetime: Option<Duration>,
        label: Option<String>,
    ) -> Result<Value, Failure> {
        let unavailable = |why| Failure::new(Code::Unavailable, why);
        let origin = self.addresses.server().await?.ok_or_else(|| {
            unavailable("pairing needs a server that listens on HTTP. Start one with `toolcell serve --http`.")
        })?;
        self.count_pairing(&format!("codes/{}", caller.owner().unwrap_or_default()), limits::PAIRING_TRIES).await?;
        let (code, expires_ms) =
            (self.store.acting_as(&actor.to_string()).create_pairing(caller, lifetime, label).await?)
                .ok_or_else(|| unavailable("too many pairing codes are open. Try again in a few minutes."))?;
        let command = format!("toolcell pair {code} --url {origin}");
        Ok(json!({"code": code, "expires": id::timestamp(expires_ms), "command": command}))
    }

    /// Trades a code for a token. Every try counts, before the code is looked at.
    pub(crate) async fn redeem(
        &self,
        code: &str,
        from: IpAddr,
        label: Option<String>,
    ) -> Result<(Token, String), Failure> {
        self.count_pairing(&format!("from/{}", address_row(from)), limits::PAIRING_TRIES).await?;
        self.count_pairing("all", limits::ALL_PAIRING_TRIES).await?;
        self.store.redeem_pairing(code, label).await?.ok_or_else(|| {
            Failure::new(Code::Unauthenticated, "the code is wrong, used or expired")
                .advice("Have the page show a new one.")
        })
    }

    /// Revokes the tokens and codes that a page gave out for this caller, and returns how many tokens.
    pub(crate) async fn unpair(&self, actor: &Actor, caller: &Caller) -> Result<usize, Failure> {
        let revoked = self.store.acting_as(&actor.to_string()).revoke_page_tokens(caller).await?;
        *self.paired.lock() = None;
        Ok(revoked)
    }
}
