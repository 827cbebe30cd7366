//! Accounts, tokens and pairing codes.

use std::fmt::Display;
use std::time::Duration;

use axum::extract::{Path, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::Operator;
use super::{ApiResult, done, ok, session};
use crate::config::parse_duration;
use crate::model::{Caller, Code, Failure, limits, text};
use crate::store::tokens::Token;

pub(super) fn named(what: &str, name: &str) -> Result<String, Failure> {
    text::name(name).map_err(|help| Failure::new(Code::InvalidInput, format!("for the {what}, {help}.")))
}

pub(super) fn whole<T: TryFrom<i64> + Display>(what: &str, number: &Value, least: T, most: T) -> Result<T, Failure> {
    let fitting = number.as_i64().and_then(|number| number.try_into().ok());
    fitting.ok_or_else(|| {
        Failure::new(Code::InvalidInput, format!("the {what} must be a whole number from {least} to {most}."))
    })
}

/// Who a token or a trial call is to act as.
#[derive(Deserialize)]
pub(super) struct ActingAs {
    pub account: Option<String>,
    tenant: Option<String>,
    scopes: Option<Vec<String>>,
}

impl ActingAs {
    pub(super) fn caller(&self) -> Result<Caller, Failure> {
        let scopes = self.scopes.as_deref().unwrap_or_default();
        if scopes.len() > limits::SCOPES {
            return Err(Failure::new(Code::InvalidInput, format!("give at most {} scopes.", limits::SCOPES)));
        }
        Ok(Caller {
            tenant: self
                .tenant
                .as_deref()
                .filter(|name| !name.is_empty())
                .map(|name| named("tenant", name))
                .transpose()?,
            scopes: scopes.iter().map(|name| named("scope", name)).collect::<Result<_, _>>()?,
            ..Caller::new(named("account", self.account.as_deref().unwrap_or_default())?)
        })
    }
}

async fn token_terms(
    operator: &Operator,
    request: Request,
) -> Result<(Caller, Option<Duration>, Option<String>), Failure> {
    #[derive(Deserialize)]
    struct Terms {
        #[serde(flatten)]
        acting_as: ActingAs,
        expires: Option<String>,
        label: Option<String>,
    }
    let Terms { acting_as, expires, label } = session::form(&operator.host, request).await?;
    let lifetime = expires.filter(|time| !time.is_empty()).map(|time| parse_duration(&time)).transpose();
    let label = label.filter(|label| !label.is_empty()).map(|label| named("label", &label)).transpose()?;
    Ok((acting_as.caller()?, lifetime.map_err(|why| Failure::new(Code::InvalidInput, why.to_string()))?, label))
}

pub(super) async fn list(operator: Operator) -> ApiResult {
    let accounts = operator.host.store.accounts().await?;
    let tokens = operator.host.store.tokens().await?;
    ok(json!({"accounts": accounts, "tokens": tokens.iter().map(Token::fields).collect::<Value>()}))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give an account with whole `credits`, or with `entitlement` and `entitled`")]
enum Change {
    Credits { account: String, credits: Value, once: Option<String> },
    Entitlement { account: String, entitlement: String, entitled: bool },
}

pub(super) async fn change(operator: Operator, request: Request) -> ApiResult {
    let admin = operator.admin();
    match session::form(&operator.host, request).await? {
        Change::Credits { account, credits, once } => {
            let credits = whole("credits", &credits, i32::MIN, i32::MAX)?;
            if !admin.add_credits(&named("account", &account)?, credits, once.as_deref()).await? {
                return Err(Failure::new(
                    Code::Conflict,
                    "the account has fewer credits than that, so none were taken.",
                ));
            }
        }
        Change::Entitlement { account, entitlement, entitled } => {
            admin.set_entitled(&named("account", &account)?, &named("entitlement", &entitlement)?, entitled).await?;
        }
    }
    done()
}

pub(super) async fn create_token(operator: Operator, request: Request) -> ApiResult {
    let (caller, lifetime, label) = token_terms(&operator, request).await?;
    let (token, secret) = operator.admin().create_token(caller, lifetime, label).await?;
    ok(json!({"id": token.id, "token": secret}))
}

pub(super) async fn revoke_token(operator: Operator, Path(id): Path<String>) -> ApiResult {
    if operator.admin().revoke_token(&id).await?.is_some() {
        done()
    } else {
        Err(Failure::new(Code::NotFound, "there is no such token."))
    }
}

pub(super) async fn create_pairing(operator: Operator, request: Request) -> ApiResult {
    let (caller, lifetime, label) = token_terms(&operator, request).await?;
    ok(operator.host.pairing.offer(&operator.actor, caller, lifetime, label).await?)
}
