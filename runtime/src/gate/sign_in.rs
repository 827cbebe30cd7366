//! A person's session at the console.

use std::sync::Arc;

use super::Gate;
use crate::model::{Code, Failure};
use crate::store::approvers::Approver;

fn signed_out(what: &str) -> Failure {
    Failure::new(Code::Unauthenticated, format!("{what}. Run `toolcell console` for a new link."))
}

impl Gate {
    /// Where a session holds: on every node that serves the public address. A port on loopback may
    /// pass to anyone, so without that address it is this process alone.
    fn realm(&self) -> String {
        let public = self.origin.get().filter(|_| self.settings.http.public_url().is_some());
        public.map_or_else(|| self.store.process().into(), crate::model::id::sha256)
    }

    pub(crate) async fn sign_in(&self, code: &str) -> Result<String, Failure> {
        self.store
            .sign_in(&self.realm(), code)
            .await?
            .ok_or_else(|| signed_out("the link has been used, or has expired"))
    }

    pub(crate) async fn sign_in_link(self: &Arc<Self>, approver: &Approver) -> anyhow::Result<String> {
        let page = self.console_address().await.ok_or_else(|| anyhow::anyhow!("no page could be opened"))?;
        Ok(self.store.sign_in_link(&page, approver).await?)
    }

    pub(crate) async fn sign_out(&self, session: &str) -> Result<(), Failure> {
        Ok(self.store.sign_out(Some((&self.realm(), session))).await?)
    }

    /// Only a session names an approver. No token does.
    pub(crate) async fn approver(&self, session: &str) -> Result<Approver, Failure> {
        self.store.approver(&self.realm(), session).await?.ok_or_else(|| signed_out("nobody is signed in"))
    }
}
