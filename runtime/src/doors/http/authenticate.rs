//! What credential an HTTP request shows.

use http::header::AUTHORIZATION;
use http::request::Parts;

use crate::identity::Credential;
use crate::identity::oauth::ResourceServer;
use crate::model::{Caller, Code, Door, Failure};

/// An embedding application's own way of knowing who sent a request. It replaces Toolcell's tokens.
pub trait Authenticator: Send + Sync + 'static {
    /// Returns the caller, [`Caller::anonymous`] for a request without credentials, or a failure
    /// with [`Code::Unauthenticated`](crate::Code::Unauthenticated) for wrong ones.
    fn authenticate(&self, request: &Parts) -> impl Future<Output = Result<Caller, Failure>> + Send;
}

#[async_trait::async_trait]
pub(super) trait AnyAuthenticator: Send + Sync {
    async fn credential(&self, request: &Parts) -> Result<Credential, Failure>;
}

#[async_trait::async_trait]
impl<A: Authenticator> AnyAuthenticator for A {
    async fn credential(&self, request: &Parts) -> Result<Credential, Failure> {
        self.authenticate(request).await.map(Credential::from)
    }
}

/// The bearer token, or `None` if there is no Authorization header at all. Any other header reads
/// as an empty token, which is refused.
fn bearer(request: &Parts) -> Option<&str> {
    let mut headers = request.headers.get_all(AUTHORIZATION).iter();
    let parts =
        headers.next()?.to_str().ok().and_then(|header| header.split_once(' ')).filter(|_| headers.next().is_none());
    Some(parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim()))
}

/// Toolcell's own token or, since those have no dots, an issuer's.
pub(super) async fn credential(
    request: &Parts,
    door: Door,
    oauth: Option<&ResourceServer>,
) -> Result<Credential, Failure> {
    match (bearer(request), oauth) {
        (Some(token), Some(oauth)) if token.contains('.') => Box::pin(oauth.verify(token, request.uri.path()))
            .await
            .map(|(caller, expires_ms)| Credential::Until(caller.into(), expires_ms)),
        (Some(token), _) => Ok(Credential::bearer(token)),
        (None, Some(oauth)) if door == Door::McpHttp && !oauth.settings.allow_anonymous => {
            Err(Failure::new(Code::Unauthenticated, "this server needs a token. Sign in as WWW-Authenticate says."))
        }
        (None, _) => Ok(Caller::anonymous().into()),
    }
}
