//! Changing a capability's policy.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::accounts::{named, whole};
use super::capabilities::{host_to_allow, revocable, tools};
use super::session::Operator;
use super::{ApiResult, done, session};
use crate::admin::Terms;
use crate::catalog::State;
use crate::config::Grant;
use crate::model::{Code, Failure};

/// How long an edit's answer waits for the catalog to serve it.
const RELOAD: Duration = Duration::from_secs(3);

type Fields = Map<String, Value>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "give `enabled`, `revoke`, `allow`, or a `tool` with its terms")]
enum Edit {
    Switch {
        enabled: bool,
    },
    Revoke {
        revoke: String,
    },
    Allow {
        allow: String,
    },
    Terms {
        tool: String,
        #[serde(default)]
        was: Fields,
        #[serde(flatten)]
        new: Fields,
    },
}

fn terms(fields: &Fields) -> Result<Terms, Failure> {
    let entitlement = |name: &Value| match name {
        Value::String(name) if !name.is_empty() => named("entitlement", name).map(Some),
        Value::String(_) | Value::Null => Ok(None),
        _ => Err(Failure::new(Code::InvalidInput, "the entitlement must be a name.")),
    };
    Ok(Terms {
        price: fields.get("price").map(|price| whole("price", price, 0, u32::MAX)).transpose()?,
        entitlement: fields.get("entitlement").map(entitlement).transpose()?,
    })
}

pub(super) async fn edit(operator: Operator, Path(name): Path<String>, request: Request) -> ApiResult {
    let edit = session::form(&operator.host, request).await?;
    let snapshots = &operator.host.catalog.snapshots;
    let snapshot = snapshots.snapshot().await;
    let before = snapshot.capabilities.get(&name);
    let before = before.ok_or_else(|| Failure::new(Code::NotFound, "there is no such capability. Reload the page."))?;
    let serving = if let State::Serving(own) = before { Some(own) } else { None };
    let outdated =
        |what: &str| Failure::new(Code::Conflict, format!("{what} has changed meanwhile, so nothing was saved."));
    operator.host.audit.check().await?;
    let admin = operator.admin();
    let changed = match edit {
        Edit::Switch { enabled } => admin.switch(&name, enabled).await,
        Edit::Revoke { revoke } => {
            let grant = serving.into_iter().flat_map(|own| revocable(own)).find(|(id, _)| *id == revoke);
            let (id, words) = grant.ok_or_else(|| outdated("that grant"))?;
            admin.revoke(&name, &id, &words).await.map(|()| true)
        }
        Edit::Allow { allow } => {
            let denials = operator.host.store.denials().await?;
            let mut offered = denials.of(&name).iter().filter_map(|denial| host_to_allow(serving?, denial));
            let url = offered.find(|url| *url == allow).ok_or_else(|| outdated("that denial"))?;
            let methods = ["GET", "HEAD", "POST"].map(String::from).into();
            let grant = Grant::Url { url, methods, headers: Default::default(), private: false, queries: false };
            admin.grant(&name, &grant, |_, _| Ok(())).await.map(|()| true)
        }
        Edit::Terms { tool, was, new } => {
            let new = terms(&new)?;
            // A table for a tool that does not exist would turn the capability off, or list an upstream's.
            if !serving
                .is_some_and(|own| tools(&operator, &name, own).iter().any(|offered| offered["own_name"] == *tool))
            {
                return Err(Failure::new(Code::NotFound, "the capability serves no such tool. Reload the page."));
            }
            admin.set_terms(&name, &tool, new, terms(&was)?).await
        }
    };
    if changed.map_err(|error| Failure::new(Code::Conflict, format!("{error:#}")))? {
        let is_same = |now: &State| match (now, before) {
            (State::Serving(now), State::Serving(before)) => Arc::ptr_eq(now, before),
            (now, before) => std::mem::discriminant(now) == std::mem::discriminant(before),
        };
        let mut changes = snapshots.changes();
        let served =
            changes.wait_for(|now| !now.as_ref().and_then(|now| now.capabilities.get(&name)).is_some_and(is_same));
        let _ = tokio::time::timeout(RELOAD, served).await.map(drop);
    }
    done()
}
