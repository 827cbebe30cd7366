//! From an access token to a caller, and what a client without one is told.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::keys::Keys;
use crate::config::{OAuth, check_name};
use crate::model::{Caller, Code, Failure, id, json, limits, text};

/// For clocks that disagree on when a token begins. Its end gets no leeway.
const LEEWAY_SECONDS: u64 = 30;
const WARNING_PAUSE: Duration = Duration::from_secs(60);

const OTHER_ISSUER: &str = "is from another issuer";
const OTHER_AUDIENCE: &str = "is for another audience";

pub(crate) struct ResourceServer {
    pub settings: OAuth,
    /// The MCP endpoint's address, as RFC 8707 and RFC 9728 name a resource.
    resource: Url,
    mount: String,
    keys: Arc<Keys>,
    warned: Mutex<HashMap<String, Instant>>,
}

fn refused(why: &str) -> Failure {
    Failure::new(Code::Unauthenticated, format!("the access token {why}. Sign in again."))
}

/// The token's claims, or what is wrong with them. `None` if this key has not signed it.
fn claims(token: &str, key: &DecodingKey, rules: &Validation) -> Option<Result<Value, &'static str>> {
    Some(Err(match jsonwebtoken::decode::<Value>(token, key, rules).map_err(|error| error.into_kind()) {
        Ok(decoded) if decoded.claims["iss"].is_string() => return Some(Ok(decoded.claims)),
        Ok(_) | Err(ErrorKind::InvalidIssuer) => OTHER_ISSUER,
        Err(ErrorKind::InvalidAudience) => OTHER_AUDIENCE,
        Err(ErrorKind::ExpiredSignature) => "has expired",
        Err(ErrorKind::ImmatureSignature) => "is not valid yet",
        Err(ErrorKind::MissingRequiredClaim(_)) => "lacks one of the claims iss, aud and exp",
        Err(ErrorKind::InvalidClaimFormat(_)) => "has a malformed claim",
        Err(_) => return None,
    }))
}

/// A claim by its whole name, which may be a URL, or else by a path with dots.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, key| &within[key]))
}

fn name(value: &Value) -> Option<String> {
    text::name(&value.as_str().map(String::from).or_else(|| Some(value.as_i64()?.to_string()))?).ok()
}

impl ResourceServer {
    pub(crate) const METADATA: &str = "/.well-known/oauth-protected-resource";

    /// `mount` is the MCP endpoint's route.
    pub(crate) fn new(settings: OAuth, resource: Url, mount: &str) -> Self {
        Self {
            keys: Keys::new(settings.clone()).into(),
            settings,
            resource,
            mount: mount.into(),
            warned: Mutex::default(),
        }
    }

    /// The resource that a path means, if `endpoint` is that of the whole. A client refuses any but the one that it asked.
    fn resource_at(&self, path: &str, endpoint: &str) -> Url {
        let is_own = |below: &&str| {
            ["/", "/facade"].contains(below)
                || below.strip_prefix("/sites/").is_some_and(|site| check_name(site).is_ok())
        };
        let mut resource = self.resource.clone();
        if let Some(below) = path.strip_prefix(endpoint.trim_end_matches('/')).filter(is_own) {
            resource.set_path(&format!("{}{below}", self.resource.path().trim_end_matches('/')));
        }
        resource
    }

    /// A fault in the set-up meets every request, and anyone can send a bad token, so each warning comes once a minute.
    fn warn(&self, problem: &str) {
        let mut warned = self.warned.lock();
        if warned.get(problem).is_none_or(|last| last.elapsed() >= WARNING_PAUSE) {
            warned.insert(problem.into(), Instant::now());
            tracing::warn!("an access token {problem}");
        }
    }

    /// The answer at `path`, which begins with [`Self::METADATA`].
    pub(crate) fn metadata(&self, path: &str) -> Value {
        let resource = self.resource_at(path.strip_prefix(Self::METADATA).unwrap_or_default(), self.resource.path());
        let mut metadata = json!({
            "resource": resource.as_str(), "resource_name": "Toolcell",
            "authorization_servers": [self.settings.issuer], "bearer_methods_supported": ["header"],
        });
        if !self.settings.scopes.0.is_empty() {
            metadata["scopes_supported"] = json!(self.settings.scopes.0);
        }
        metadata
    }

    /// The value of `WWW-Authenticate`.
    pub(crate) fn challenge(&self, route: &str, had_token: bool) -> String {
        let resource = self.resource_at(route, &self.mount);
        let origin = resource.origin().ascii_serialization();
        let path = Some(resource.path()).filter(|path| *path != "/").unwrap_or_default();
        let mut challenge =
            format!("Bearer realm=\"toolcell\", resource_metadata=\"{origin}{}{path}\"", Self::METADATA);
        if !self.settings.scopes.0.is_empty() {
            challenge += &format!(", scope=\"{}\"", self.settings.scopes.0.join(" "));
        }
        challenge + if had_token { ", error=\"invalid_token\"" } else { "" }
    }

    /// The caller, and when their token expires.
    pub(crate) async fn verify(&self, token: &str, route: &str) -> Result<(Caller, u64), Failure> {
        let header = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next().unwrap_or_default()).ok();
        let header = (header.filter(|header| !json::too_deep(header, limits::JSON_DEPTH)))
            .and_then(|_| jsonwebtoken::decode_header(token).ok())
            .filter(|header| self.settings.algorithms.0.contains(&header.alg) && header.crit.is_none());
        let header = header.ok_or_else(|| refused("is not a JWT with an accepted algorithm"))?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.settings.issuer]);
        match &self.settings.audience {
            Some(audience) => rules.set_audience(&[audience]),
            None => rules.set_audience(&[&self.resource, &self.resource_at(route, &self.mount)]),
        }
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.leeway = LEEWAY_SECONDS;
        rules.validate_nbf = true;
        let signed_by = |keys: Vec<DecodingKey>| keys.iter().find_map(|key| claims(token, key, &rules));
        let claims = match signed_by(self.keys.for_token(&header).await?) {
            Some(claims) => Some(claims),
            // An issuer may change a key and keep its id.
            None => signed_by(self.keys.renewed_for_token(&header).await?),
        };
        if let Some(Err(problem @ (OTHER_ISSUER | OTHER_AUDIENCE))) = &claims {
            self.warn(&format!("{problem}; if it should pass, correct `issuer` or `audience` under [oauth]"));
        }
        self.caller(&claims.unwrap_or(Err("is not signed with a key of the issuer")).map_err(refused)?)
    }

    fn caller(&self, claims: &Value) -> Result<(Caller, u64), Failure> {
        let settings = &self.settings;
        let expires_ms = (claims["exp"].as_f64().unwrap_or(0.0) * 1e3) as u64;
        let account =
            name(claim(claims, &settings.account_claim)).map(|user| format!("{}{user}", settings.account_prefix));
        let account =
            account.filter(|account| text::name(account).is_ok() && Caller::local().account.as_ref() != Some(account));
        let account = account.ok_or_else(|| refused("names no user who can have an account here"))?;
        // A tenant that cannot be read must not become none, which would share the untenanted keys.
        let tenant = settings
            .tenant_claim
            .as_ref()
            .map(|key| name(claim(claims, key)).ok_or_else(|| refused("names no tenant")))
            .transpose()?;
        let usual = if claims.get("scope").is_some() { "scope" } else { "scp" };
        let scopes: Vec<String> = match claim(claims, settings.scope_claim.as_deref().unwrap_or(usual)) {
            Value::String(all) => all.split_whitespace().filter_map(|scope| text::name(scope).ok()).collect(),
            all => all.as_array().into_iter().flatten().filter_map(name).collect(),
        };
        if scopes.is_empty() {
            self.warn("has no scopes; if it should have, name their claim with `scope_claim` under [oauth]");
        }
        match () {
            () if expires_ms <= id::now_ms() => Err(refused("has expired")),
            () if scopes.len() > limits::OAUTH_SCOPES => Err(refused("has too many scopes")),
            // Such a token is good only with a proof of its key, which is not checked here.
            () if claims.get("cnf").is_some() => Err(refused("is bound to a key, and only bearer tokens are accepted")),
            () => Ok((Caller { tenant, scopes, ..Caller::new(account) }, expires_ms)),
        }
    }
}
