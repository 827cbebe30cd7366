//! Finding the resource that a URI means. Reading it is then a call like any other.

use serde_json::json;

use super::{Call, Gate, View};
use crate::model::{Code, Failure, Role, limits};

impl Gate {
    /// The call that reads a URI. One that nothing serves becomes a call that is refused, and so audited.
    pub(crate) async fn read_of(&self, view: View, uri: &str) -> Result<Call, Failure> {
        let offered = self.list_others(&view).await?;
        let fitting = offered.iter().filter(|_| uri.len() <= limits::URI_BYTES).filter_map(|served| {
            let Role::Resource { uri: template, .. } = &served.tool.role else { return None };
            Some((served, template.values_in(uri)?))
        });
        let mut fitting: Vec<_> = fitting.collect();
        // No capability may stand in for another, so two that claim a URI both lose it.
        if fitting.windows(2).any(|pair| pair[0].0.capability != pair[1].0.capability) {
            let message = "several capabilities offer this URI. Read it at /mcp/sites/<capability>, or have the operator turn one off.";
            return Err(Failure::new(Code::Conflict, message));
        }
        fitting.sort_by_key(|(_, variables)| variables.len());
        Ok(match fitting.into_iter().next() {
            Some((served, variables)) => {
                Call::of_other(view, served.name.clone(), json!({"uri": uri, "variables": variables}))
            }
            None => Call::of_other(view, format!("resource: {uri}"), json!({})),
        })
    }
}
