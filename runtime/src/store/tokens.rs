//! Bearer tokens, stored only as hashes.

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::calls::keep;
use super::interface::decode;
use super::{Store, StoreError, Transaction};
use crate::model::{Caller, PageBinding, id, json};

pub(super) const PREFIX: &str = "token/";
const EXPIRED_PAGE_TOKEN_MS: u64 = 24 * 3_600_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Token {
    /// Names the token in lists and the audit. It is random, and no part of the secret.
    pub id: String,
    pub account: String,
    pub tenant: Option<String>,
    pub scopes: Vec<String>,
    pub created_ms: u64,
    pub expires_ms: Option<u64>,
    pub revoked_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<PageBinding>,
    /// Tells it from the account's others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Its last use, to within a minute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_ms: Option<u64>,
}

impl Token {
    pub(super) fn new(caller: Caller, expires_ms: Option<u64>, label: Option<String>) -> Self {
        let Caller { account, tenant, scopes, page, .. } = caller;
        let id = hex::encode(rand::random::<[u8; 6]>());
        let account = account.unwrap_or_default();
        Self {
            id,
            account,
            tenant,
            scopes,
            created_ms: id::now_ms(),
            expires_ms,
            revoked_ms: None,
            page,
            label,
            used_ms: None,
        }
    }

    /// Adds the token to a transaction, and returns its secret text, which is stored nowhere.
    pub(super) fn issue(&self, transaction: &mut Transaction) -> String {
        let secret = format!("tc_{}", hex::encode(rand::random::<[u8; 32]>()));
        let key = format!("{PREFIX}{}", hash(&secret));
        match self.caller().owner().zip(self.expires_ms).filter(|_| self.page.is_some()) {
            // Every user of a page makes these, so they do not stay for good.
            Some((owner, expires_ms)) => {
                let kept_ms = expires_ms.saturating_sub(id::now_ms()).saturating_add(EXPIRED_PAGE_TOKEN_MS);
                keep(transaction, &owner, vec![(key, json::to_text(self))], kept_ms);
            }
            None => _ = transaction.put(key, self),
        }
        transaction.record(&self.event("token_created"));
        secret
    }

    /// Whether it was paired to the page that this caller has open.
    pub(super) fn is_of_page(&self, caller: &Caller) -> bool {
        self.page.is_some() && self.page == caller.page && self.caller().owner() == caller.owner()
    }

    pub(crate) fn status(&self) -> &'static str {
        match self.revoked_ms {
            Some(_) => "revoked",
            None if self.is_expired() => "expired",
            None => "active",
        }
    }

    /// What a list shows of it.
    pub(crate) fn fields(&self) -> serde_json::Value {
        serde_json::json!({
            "id": self.id,
            "account": self.account,
            "tenant": self.tenant,
            "scopes": self.scopes,
            "status": self.status(),
            "created": id::timestamp(self.created_ms),
            "expires": self.expires_ms.map(id::timestamp),
            "label": self.label,
            "last_used": self.used_ms.map(id::timestamp),
            "page": self.page.as_ref().map(|page| &page.capability),
        })
    }

    pub(crate) fn is_expired(&self) -> bool {
        self.expires_ms.is_some_and(|expires| expires <= id::now_ms())
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller {
            account: Some(self.account.clone()),
            tenant: self.tenant.clone(),
            scopes: self.scopes.clone(),
            token: Some(self.id.clone()),
            page: self.page.clone(),
            workspace: None,
        }
    }

    pub(super) fn event(&self, event: &str) -> Record {
        let Caller { account, tenant, token, .. } = self.caller();
        Record { account, tenant, token, ..Record::event(event) }
    }
}

/// The secret has 256 random bits, so a fast hash is enough, and a lookup by it leaks nothing.
pub(crate) fn hash(secret: &str) -> String {
    id::sha256(secret)
}

impl Store {
    /// Returns the token and its secret text.
    pub(crate) async fn create_token(
        &self,
        caller: Caller,
        expires_ms: Option<u64>,
        label: Option<String>,
    ) -> Result<(Token, String), StoreError> {
        let token = Token::new(caller, expires_ms, label);
        let mut transaction = Transaction::new();
        let secret = token.issue(&mut transaction);
        self.commit(transaction).await?;
        Ok((token, secret))
    }

    pub(crate) async fn token(&self, hash: &str) -> Result<Option<Token>, StoreError> {
        Ok(self.row(&format!("{PREFIX}{hash}")).await?.0)
    }

    pub(crate) async fn note_token_use(&self, hash: &str) -> Result<(), StoreError> {
        let key = format!("{PREFIX}{hash}");
        self.update(&key, |token: Option<Token>, transaction| {
            if let Some(token) = token {
                transaction.put(&key, &Token { used_ms: Some(id::now_ms()), ..token }).durable = false;
            }
        })
        .await
    }

    async fn keyed_tokens(&self) -> Result<Vec<(String, Token)>, StoreError> {
        let rows = self.scan_all(PREFIX, true).await?;
        rows.into_iter().map(|(key, value)| decode(&key, &value).map(|token| (key, token))).collect()
    }

    /// Every token, oldest first.
    pub(crate) async fn tokens(&self) -> Result<Vec<Token>, StoreError> {
        let mut tokens: Vec<Token> = self.keyed_tokens().await?.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by_key(|token| token.created_ms);
        Ok(tokens)
    }

    /// Whether there is a token with this id. Revoking one twice changes nothing.
    pub(crate) async fn revoke_token(&self, id: &str) -> Result<bool, StoreError> {
        let Some((key, _)) = self.keyed_tokens().await?.into_iter().find(|(_, token)| token.id == id) else {
            return Ok(false);
        };
        self.revoke_at(&key).await.map(|()| true)
    }

    /// Ends the codes and tokens that were paired to this caller's page. Returns how many tokens.
    pub(crate) async fn revoke_page_tokens(&self, caller: &Caller) -> Result<usize, StoreError> {
        let mut transaction = Transaction { urgent: true, ..Transaction::new() };
        self.clear_pairings(caller, &mut transaction).await?;
        self.commit(transaction).await?;
        let mut tokens = self.keyed_tokens().await?;
        tokens.retain(|(_, token)| token.is_of_page(caller) && token.status() == "active");
        futures::future::try_join_all(tokens.iter().map(|(key, _)| self.revoke_at(key))).await.map(|all| all.len())
    }

    async fn revoke_at(&self, key: &str) -> Result<(), StoreError> {
        self.update(key, |token: Option<Token>, transaction| {
            if let Some(token) = token.filter(|token| token.revoked_ms.is_none()) {
                transaction.urgent = true;
                transaction
                    .record(&token.event("token_revoked"))
                    .put(key, &Token { revoked_ms: Some(id::now_ms()), ..token });
            }
        })
        .await
    }
}
