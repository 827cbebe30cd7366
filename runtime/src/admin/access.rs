//! Tokens, sign-in links, standing approvals, credits and entitlements.

use std::time::Duration;

use super::Admin;
use crate::identity;
use crate::model::{Caller, id};
use crate::store::StoreError;
use crate::store::approvers::Approver;
use crate::store::tokens::{self, Token};

impl Admin {
    /// Returns the token, and its secret text.
    pub(crate) async fn create_token(
        &self,
        caller: Caller,
        lifetime: Option<Duration>,
        label: Option<String>,
    ) -> Result<(Token, String), StoreError> {
        let expires_ms = lifetime.map(|lifetime| id::now_ms().saturating_add(id::millis(lifetime)));
        self.store().await?.create_token(caller, expires_ms, label).await
    }

    /// Returns its id, if there is such a token. Someone who has found a leaked one has its text, so that works too.
    pub(crate) async fn revoke_token(&self, id_or_text: &str) -> Result<Option<String>, StoreError> {
        let store = self.store().await?;
        let id = store.token(&tokens::hash(id_or_text)).await?.map_or_else(|| id_or_text.into(), |token| token.id);
        Ok(store.revoke_token(&id).await?.then_some(id))
    }

    /// Ends a standing approval or a host's day, if it is one of this tenant's where that is given. Returns whether there was one.
    pub(crate) async fn revoke_standing(&self, id: &str, tenant: Option<&str>) -> Result<bool, StoreError> {
        let store = self.store().await?;
        let is_seen = |owner: &str| tenant.is_none() || Caller::of_owner(owner).tenant.as_deref() == tenant;
        if let Some(standing) = store.all_standing().await?.iter().find(|one| one.id == id && is_seen(&one.owner)) {
            return store.end_standing(standing, "standing_revoked").await;
        }
        match store.allowed_hosts().await?.iter().find(|host| host.id() == id && is_seen(&host.owner)) {
            Some(host) => store.revoke_host(host).await,
            None => Ok(false),
        }
    }

    /// Returns whether there is such a task. The process that runs it stops it.
    pub(crate) async fn cancel_task(&self, owner: &str, id: &str) -> Result<bool, StoreError> {
        Ok(self.store().await?.cancel_task(owner, id).await?.is_some())
    }

    /// A link that signs in once at the console that is served at `page`.
    pub(crate) async fn sign_in_link(&self, page: &str, approver: &Approver) -> Result<String, StoreError> {
        self.store().await?.sign_in_link(page, identity::realm_at(&self.home, page), approver).await
    }

    pub(crate) async fn sign_out_all(&self) -> Result<(), StoreError> {
        self.store().await?.sign_out(None).await
    }

    /// Returns false, and takes nothing, if the balance would fall below 0. A repeat of `once` adds nothing.
    pub(crate) async fn add_credits(
        &self,
        account: &str,
        credits: i32,
        once: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.store().await?.add_credits(account, credits.into(), once).await
    }

    /// Returns whether that is a change.
    pub(crate) async fn set_entitled(
        &self,
        account: &str,
        entitlement: &str,
        entitled: bool,
    ) -> Result<bool, StoreError> {
        self.store().await?.set_entitled(account, entitlement, entitled).await
    }
}
