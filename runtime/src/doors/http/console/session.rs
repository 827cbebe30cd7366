//! Signing in and out, and who is signed in.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use http::Method;
use http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ApiResult, done, ok};
use crate::admin::{Actor, Admin};
use crate::doors::http::body;
use crate::doors::http::connections::Place;
use crate::host::Host;
use crate::identity::Loopback;
use crate::model::{Door, Failure};
use crate::store::approvers::Approver;

/// Stands for an account, where connections are counted. No account has this name.
const CONSOLE: &str = "";

fn session(request: &Parts) -> &str {
    request.headers.get("x-toolcell-session").and_then(|session| session.to_str().ok()).unwrap_or_default()
}

fn through(request: &Parts) -> Option<&Loopback> {
    request.extensions.get::<Arc<Loopback>>().map(|loopback| &**loopback)
}

/// An open page keeps reading after its session ends, so only an attempt to act is audited.
fn audit_refusal(host: &Host, request: &Parts, failure: &Failure) {
    if request.method != Method::GET {
        host.audit.record_refusal(Door::Http, None, failure);
    }
}

impl FromRequestParts<Arc<Host>> for Approver {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, host: &Arc<Host>) -> Result<Self, Failure> {
        let approver = host
            .sessions
            .approver(through(request), session(request))
            .await
            .inspect_err(|failure| audit_refusal(host, request, failure))?;
        Place::of(request).inspect(|place| place.belongs_to(CONSOLE));
        Ok(approver)
    }
}

/// Proof that the operator is signed in.
pub(super) struct Operator {
    pub host: Arc<Host>,
    pub actor: Actor,
}

impl Operator {
    pub(super) fn admin(&self) -> Admin {
        self.host.admin(self.actor.clone())
    }
}

impl FromRequestParts<Arc<Host>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, host: &Arc<Host>) -> Result<Self, Failure> {
        let name = host
            .sessions
            .operator(through(request), session(request))
            .await
            .inspect_err(|failure| audit_refusal(host, request, failure))?;
        Place::of(request).inspect(|place| place.belongs_to(CONSOLE));
        Ok(Self { host: host.clone(), actor: Actor::Console(name) })
    }
}

/// A signed-in person's form.
pub(super) async fn form<T: DeserializeOwned>(host: &Host, request: Request) -> Result<T, Failure> {
    form_up_to(host, request, body::FORM_BYTES).await
}

/// The body may have been held back, so the session is checked again once it is in.
pub(super) async fn form_up_to<T: DeserializeOwned>(host: &Host, request: Request, bytes: usize) -> Result<T, Failure> {
    let (parts, sent) = request.into_parts();
    let form = body::up_to(host, Request::new(sent), bytes).await?;
    host.sessions
        .approver(through(&parts), session(&parts))
        .await
        .inspect_err(|failure| audit_refusal(host, &parts, failure))
        .map(|_| form)
}

pub(super) async fn sign_in(State(host): State<Arc<Host>>, request: Request) -> ApiResult {
    let (parts, sent) = request.into_parts();
    let asked: Value = body::small(&host, Request::new(sent)).await?;
    let session = host.sessions.sign_in(through(&parts), asked["code"].as_str().unwrap_or_default()).await;
    ok(json!({"session": session.inspect_err(|failure| host.audit.record_refusal(Door::Http, None, failure))?}))
}

pub(super) async fn sign_out(State(host): State<Arc<Host>>, _: Approver, request: Parts) -> ApiResult {
    host.sessions.sign_out(through(&request), session(&request)).await?;
    done()
}
