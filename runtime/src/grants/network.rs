//! Which requests may be sent, and with which headers.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, header};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use super::{CallGrants, hints};
use crate::config::{NetworkGrant, is_public};
use crate::model::text;

/// Headers with which a server may read a request as another method, path or host than the one
/// that was checked.
const OVERRIDES: [&str; 8] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
    "x-host",
    "forwarded",
];

pub(crate) enum UrlDenial {
    NotGranted,
    PrivateAddress,
}

/// A request that the policy allows. Unless its grant is `private`, its host must lead to public addresses.
pub(crate) struct AllowedRequest {
    pub method: Method,
    pub url: Url,
    /// The URL with only the length of its query, which may hold private data.
    pub target: String,
    pub grant: Arc<NetworkGrant>,
}

impl CallGrants {
    pub(crate) fn check_request(&self, method: &Method, url: Url) -> Result<AllowedRequest, UrlDenial> {
        let query = url.query().map(|query| format!("?[{} bytes]", query.len())).unwrap_or_default();
        let path = self.granted.secrets.redact(url.path());
        let target = format!("{}{}{query}", url.origin().ascii_serialization(), text::cut(&path, 400));
        let covering =
            || self.granted.network.iter().filter(|grant| grant.rule.covers(&url) && grant.methods.contains(method));
        let query_would_write = !self.kind.writes() && !matches!(*method, Method::GET | Method::HEAD);
        let usable = covering().filter(|grant| grant.queries || !query_would_write);
        let Some(grant) = usable.max_by_key(|grant| grant.rule.precision()).cloned() else {
            self.note_denied(method.as_str(), &target, || match covering().next() {
                Some(grant) => hints::on_grant(&self.capability, "queries", &grant.written),
                None => hints::url(&self.capability, &url, method),
            });
            return Err(UrlDenial::NotGranted);
        };
        let is_private_address = match url.host() {
            Some(Host::Ipv4(address)) => !is_public(address.into()),
            Some(Host::Ipv6(address)) => !is_public(address.into()),
            _ => false,
        };
        let request = AllowedRequest { method: method.clone(), url, target, grant };
        if is_private_address && !request.grant.private {
            self.note_private_address(&request);
            return Err(UrlDenial::PrivateAddress);
        }
        Ok(request)
    }

    pub(crate) fn note_private_address(&self, request: &AllowedRequest) {
        let hint = || hints::on_grant(&self.capability, "private", &request.grant.written);
        self.note_denied(request.method.as_str(), &request.target, hint);
    }
}

impl AllowedRequest {
    /// It has the tool's headers, without those that could get round the grant, and with the grant's own.
    pub(crate) fn outgoing(&self, mut headers: HeaderMap) -> reqwest::Request {
        let grant = &self.grant;
        for name in OVERRIDES.into_iter().chain(["host", "content-length", "proxy-authorization"]) {
            headers.remove(name);
        }
        if grant.secrets.longest() > 0 {
            // A secret in a compressed or partial response could not be found.
            headers.remove(header::RANGE);
            headers.remove(header::TE);
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        if !grant.rule.names_one_host() {
            // Idle connections belong to no call, and a guest could leave one to each of countless hosts.
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("toolcell/", env!("CARGO_PKG_VERSION"))));
        headers.extend(grant.headers.clone());
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = headers;
        request
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the name is not known to lead only to public addresses")]
pub(crate) struct NotPublic;

/// Refuses a name with any address that is not public.
pub(super) async fn public_addresses(name: &str) -> Result<Vec<SocketAddr>, Box<dyn Error + Send + Sync>> {
    let found: Vec<SocketAddr> = tokio::net::lookup_host((name, 0)).await?.collect();
    if found.iter().all(|address| is_public(address.ip())) { Ok(found) } else { Err(NotPublic.into()) }
}

pub(super) struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(public_addresses(name.as_str()).await?.into_iter()) as Addrs) })
    }
}
