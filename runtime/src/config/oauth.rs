//! `[oauth]`: whose access tokens are accepted, and what their claims mean here.

use jsonwebtoken::{Algorithm, AlgorithmFamily};
use serde::Deserialize;
use url::Url;

use super::{List, is_loopback};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OAuth {
    /// Exactly as tokens have it in `iss`.
    pub issuer: String,
    /// The default is the resource: `public_url` and `/mcp`.
    pub audience: Option<String>,
    /// The default comes from the issuer's metadata.
    pub jwks_url: Option<String>,
    pub algorithms: List<Algorithm>,
    pub account_claim: String,
    /// Keeps the issuer's users apart from the accounts that the operator makes.
    pub account_prefix: String,
    /// The default is `scope`, or else the `scp` of Entra ID and Okta.
    pub scope_claim: Option<String>,
    pub tenant_claim: Option<String>,
    /// What clients are told to ask for.
    pub scopes: List<String>,
    /// A client signs its user in only once it is refused, so by default MCP admits no anonymous caller.
    pub allow_anonymous: bool,
}

impl Default for OAuth {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            audience: None,
            jwks_url: None,
            algorithms: List(vec![Algorithm::RS256, Algorithm::PS256, Algorithm::ES256, Algorithm::EdDSA]),
            account_claim: "sub".into(),
            account_prefix: "oauth:".into(),
            scope_claim: None,
            tenant_claim: None,
            scopes: List::default(),
            allow_anonymous: false,
        }
    }
}

/// Whether keys that come from this address can be believed.
fn is_safe(url: &str) -> bool {
    Url::parse(url)
        .is_ok_and(|url| url.scheme() == "https" || (url.scheme() == "http" && url.host_str().is_some_and(is_loopback)))
}

impl OAuth {
    /// Whether one of its accounts may begin like this. An empty prefix shares all on purpose.
    pub(crate) fn may_name(&self, start: &str) -> bool {
        let prefix = &self.account_prefix;
        !prefix.is_empty() && (prefix.starts_with(start) || start.starts_with(prefix))
    }

    /// The problem and its fix.
    pub(super) fn check(&self, has_public_url: bool) -> Result<(), (&'static str, &'static str)> {
        let is_scope = |scope: &String| {
            !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
        };
        if !has_public_url {
            Err((
                "[oauth] needs `public_url` under [http]",
                "set it to the address that clients use, which tokens are made for",
            ))
        } else if !is_safe(&self.issuer) || !self.jwks_url.as_deref().is_none_or(is_safe) {
            Err((
                "`issuer` and `jwks_url` under [oauth] must be https addresses",
                "write `issuer` as its tokens have it in `iss`",
            ))
        } else if self.algorithms.0.is_empty()
            || self.algorithms.0.iter().any(|algorithm| algorithm.family() == AlgorithmFamily::Hmac)
        {
            Err((
                "`algorithms` under [oauth] must list only those with public keys",
                "write it like [\"RS256\", \"ES256\"]",
            ))
        } else if !self.scopes.0.iter().all(is_scope) {
            Err(("a scope under [oauth] has a space or a quote", "list each on its own"))
        } else {
            Ok(())
        }
    }
}
