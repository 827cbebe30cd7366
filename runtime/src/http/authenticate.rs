//! What credential an HTTP request shows.

use http::header::AUTHORIZATION;
use http::request::Parts;

use crate::gate::Credential;
use crate::model::{Caller, Failure};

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

/// The bearer token, or an anonymous caller if there is no Authorization header at all. Any other
/// header reads as an empty token, which is refused.
pub(super) fn bearer(request: &Parts) -> Credential {
    let mut headers = request.headers.get_all(AUTHORIZATION).iter();
    let Some(header) = headers.next() else { return Caller::anonymous().into() };
    let parts = header.to_str().ok().and_then(|header| header.split_once(' ')).filter(|_| headers.next().is_none());
    Credential::bearer(
        parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim()),
    )
}
