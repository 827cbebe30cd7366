//! Signing in and out, and who is signed in.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use http::Method;
use http::request::Parts;
use serde_json::{Value, json};

use super::{Answer, done, ok};
use crate::gate::{Gate, Operator};
use crate::http::body;
use crate::model::{Door, Failure};
use crate::store::approvers::Approver;

fn session(request: &Parts) -> &str {
    request.headers.get("x-toolcell-session").and_then(|session| session.to_str().ok()).unwrap_or_default()
}

/// An open page keeps reading after its session ends, so only an attempt to act is audited.
fn audit_refusal(gate: &Gate, request: &Parts, failure: &Failure) {
    if request.method != Method::GET {
        gate.record_refusal(Door::Http, None, failure);
    }
}

impl FromRequestParts<Arc<Gate>> for Approver {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Failure> {
        gate.approver(session(request)).await.inspect_err(|failure| audit_refusal(gate, request, failure))
    }
}

impl FromRequestParts<Arc<Gate>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Failure> {
        gate.operator(session(request)).await.inspect_err(|failure| audit_refusal(gate, request, failure))
    }
}

pub(super) async fn sign_in(State(gate): State<Arc<Gate>>, request: Request) -> Answer {
    let asked: Value = body::small(&gate, request).await?;
    let session = gate.sign_in(asked["code"].as_str().unwrap_or_default()).await;
    ok(json!({"session": session.inspect_err(|failure| gate.record_refusal(Door::Http, None, failure))?}))
}

pub(super) async fn sign_out(State(gate): State<Arc<Gate>>, _: Approver, request: Parts) -> Answer {
    gate.sign_out(session(&request)).await?;
    done()
}
