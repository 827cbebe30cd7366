//! A person's session at the console.

use std::sync::Arc;

use super::{Addresses, Loopback};
use crate::model::{Code, Failure, id};
use crate::store::Store;
use crate::store::approvers::Approver;

pub(crate) struct Sessions {
    store: Store,
    addresses: Arc<Addresses>,
}

fn signed_out(what: &str) -> Failure {
    Failure::new(Code::Unauthenticated, what).advice("Run `toolcell console` for a new link.")
}

impl Sessions {
    pub(crate) fn new(store: Store, addresses: Arc<Addresses>) -> Self {
        Self { store, addresses }
    }

    /// Where a session holds: at the loopback console, if the request came `through` that, or on every node that
    /// serves the public address. Any other port may pass to anyone, so there it is this process alone.
    fn realm(&self, through: Option<&Loopback>) -> String {
        if let Some(loopback) = through {
            return loopback.realm().into();
        }
        let public = self.addresses.own_origin().filter(|_| self.addresses.has_public_url);
        public.map_or_else(|| self.store.process().into(), id::sha256)
    }

    pub(crate) async fn sign_in(&self, through: Option<&Loopback>, code: &str) -> Result<String, Failure> {
        let loopback = self.addresses.served_loopback().await.map(|place| place.realm);
        let session = self.store.sign_in(&self.realm(through), loopback.as_deref(), code).await?;
        let session = session.ok_or_else(|| signed_out("the link has been used, or has expired"))?;
        if let Some(Err(error)) = through.map(Loopback::keep) {
            tracing::warn!("this sign-in will end with this process, since its port cannot be kept: {error}");
        }
        Ok(session)
    }

    pub(crate) async fn sign_out(&self, through: Option<&Loopback>, session: &str) -> Result<(), Failure> {
        Ok(self.store.sign_out(Some((&self.realm(through), session))).await?)
    }

    /// The name of the operator who is signed in.
    pub(crate) async fn operator(&self, through: Option<&Loopback>, session: &str) -> Result<String, Failure> {
        let Approver { name, operator, .. } = self.approver(through, session).await?;
        operator.then_some(name).ok_or_else(|| {
            Failure::new(Code::Forbidden, "an approver may only decide calls").advice("Ask the operator.")
        })
    }

    /// Only a session names an approver. No token does.
    pub(crate) async fn approver(&self, through: Option<&Loopback>, session: &str) -> Result<Approver, Failure> {
        self.store.approver(&self.realm(through), session).await?.ok_or_else(|| signed_out("nobody is signed in"))
    }
}
