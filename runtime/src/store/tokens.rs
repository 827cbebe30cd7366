//! Bearer tokens, stored only as hashes.

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::decode;
use super::{Store, StoreError, Transaction};
use crate::model::{Caller, id};

const PREFIX: &str = "token/";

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
}

impl Token {
    pub(crate) fn is_expired(&self) -> bool {
        self.expires_ms.is_some_and(|expires| expires <= id::now_ms())
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller {
            account: Some(self.account.clone()),
            tenant: self.tenant.clone(),
            scopes: self.scopes.clone(),
            token: Some(self.id.clone()),
        }
    }

    fn event(&self, event: &str) -> Record {
        let Caller { account, tenant, token, .. } = self.caller();
        Record { account, tenant, token, ..Record::event(event) }
    }
}

/// The secret has 256 random bits, so a fast hash is enough, and a lookup by it leaks nothing.
pub(crate) fn hash(secret: &str) -> String {
    id::sha256(secret)
}

impl Store {
    /// Returns the token and its secret text, which is stored nowhere.
    pub(crate) async fn create_token(
        &self,
        caller: Caller,
        expires_ms: Option<u64>,
    ) -> Result<(Token, String), StoreError> {
        let secret = format!("tc_{}", hex::encode(rand::random::<[u8; 32]>()));
        let token = Token {
            id: hex::encode(rand::random::<[u8; 6]>()),
            account: caller.account.unwrap_or_default(),
            tenant: caller.tenant,
            scopes: caller.scopes,
            created_ms: id::now_ms(),
            expires_ms,
            revoked_ms: None,
        };
        let mut transaction = Transaction::new();
        transaction.put(format!("{PREFIX}{}", hash(&secret)), &token).record(&token.event("token_created"));
        self.commit(transaction).await?;
        Ok((token, secret))
    }

    pub(crate) async fn token(&self, hash: &str) -> Result<Option<Token>, StoreError> {
        Ok(self.row(&format!("{PREFIX}{hash}")).await?.0)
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
        self.update(&key, |token: Option<Token>, transaction| {
            if let Some(token) = token.filter(|token| token.revoked_ms.is_none()) {
                transaction.urgent = true;
                transaction
                    .record(&token.event("token_revoked"))
                    .put(&key, &Token { revoked_ms: Some(id::now_ms()), ..token });
            }
            true
        })
        .await
    }
}
