//! What a model is told of the capabilities in the handshake.

use std::sync::Arc;

use super::{Catalog, View, why_refused};
use crate::config::Policy;

impl Catalog {
    /// The operator's own words, and then those of each capability that this caller has.
    pub(crate) async fn instructions(&self, view: &View) -> Option<String> {
        let mut parts: Vec<String> = self.settings.mcp.instructions.iter().cloned().collect();
        let caller = self.identity.identify(&view.credential).await.ok().filter(|caller| caller.page.is_none());
        // The handshake does not wait for the first load.
        let policies: Vec<(String, Arc<Policy>)> = match self.snapshots.loaded() {
            Some(snapshot) => {
                snapshot.serving().map(|(name, capability)| (name.into(), capability.policy.clone())).collect()
            }
            None => self.snapshots.loader.policies_with("instructions").unwrap_or_default(),
        };
        for (name, policy) in policies {
            let is_offered = policy.is_exposed_to_mcp()
                && caller.as_ref().is_some_and(|caller| why_refused(policy.access(), caller).is_none())
                && view.site.as_ref().is_none_or(|site| **site == name)
                && view.why_outside(&policy.audience).is_none();
            if let Some(words) = policy.instructions().filter(|_| is_offered) {
                parts.push(format!("About the tools whose names start with {name}_:\n{words}"));
            }
        }
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }
}
