//! Pairing: a short code that a person carries from a page to `toolcell pair`.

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

pub(crate) struct Pairing {
    store: Store,
    addresses: Arc<Addresses>,
    /// The active tokens of pages, and when they were read. Every open page asks for them.
    paired: tokio::sync::Mutex<Option<(Instant, Vec<Token>)>>,
}

impl Pairing {
    pub(crate) fn new(store: Store, addresses: Arc<Addresses>) -> Self {
        Self { store, addresses, paired: Default::default() }
    }

    /// How many agents are paired to this caller's page, as of at most a second ago.
    pub(crate) async fn paired_to(&self, caller: &Caller) -> Result<usize, Failure> {
        let mut paired = self.paired.lock().await;
        if paired.as_ref().is_none_or(|(at, _)| at.elapsed() > Duration::from_secs(1)) {
            let mut tokens = self.store.tokens().await?;
            tokens.retain(|token| token.page.is_some() && token.status() == "active");
            *paired = Some((Instant::now(), tokens));
        }
        Ok(paired.iter().flat_map(|(_, tokens)| tokens).filter(|token| token.is_of_page(caller)).count())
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
        *self.paired.lock().await = None;
        Ok(revoked)
    }
}
