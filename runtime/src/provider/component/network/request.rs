//! Deciding on a guest's request, and sending it.

use std::sync::Arc;

use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use tokio::sync::Semaphore;
use url::Url;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::{HttpMocks, response};
use crate::grants::{AllowedRequest, CallGrants, Clients, NotPublic, UrlDenial};
use crate::model::{Hold, limits};

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// What all calls send their requests with.
pub(in crate::provider::component) struct Outbound {
    pub clients: Clients,
    /// In a test, this answers every request, and none is sent.
    pub mocks: Option<Arc<HttpMocks>>,
}

pub(in crate::provider::component) struct Network {
    grants: Arc<CallGrants>,
    outbound: Arc<Outbound>,
    sent: usize,
    open: Option<Arc<Semaphore>>,
    descriptors: Hold,
}

impl Network {
    pub(in crate::provider::component) fn new(
        grants: Arc<CallGrants>,
        outbound: Arc<Outbound>,
        descriptors: Hold,
    ) -> Self {
        Self { grants, outbound, sent: 0, open: None, descriptors }
    }

    /// The request, and its part of the descriptors.
    fn decide(&mut self, request: &Request<WasiBody>) -> Result<(AllowedRequest, Hold), Error> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let allowed = self.grants.check_request(request.method(), url).map_err(|denial| match denial {
            UrlDenial::NotGranted => Error::HttpRequestDenied,
            UrlDenial::PrivateAddress => Error::DestinationIpProhibited,
        })?;
        let mut socket = self.descriptors.sibling();
        // A call's first few are a small claim.
        let may_claim = self.sent < limits::SMALL_DESCRIPTORS || self.descriptors.has_large_room();
        let why = if self.sent == limits::CALL_REQUESTS {
            format!("one call may send {} requests", limits::CALL_REQUESTS)
        } else if !may_claim || !socket.try_grow(1) {
            "the tool has too many requests open, in this call or in others".into()
        } else {
            self.sent += 1;
            return Ok((allowed, socket));
        };
        self.grants.note_denied(allowed.method.as_str(), &allowed.target, || why);
        Err(Error::ConnectionLimitReached)
    }
}

impl WasiHttpHooks for Network {
    /// The guest's timeouts may only shorten the wait: the call's deadline ends it in any case.
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let allowed = self.decide(&request);
        let open = self.open.get_or_insert_with(|| Arc::new(Semaphore::new(limits::OPEN_REQUESTS))).clone();
        let grants = self.grants.clone();
        let outbound = self.outbound.clone();
        Box::new(async move {
            let allowed = allowed?;
            let _permit = open.acquire().await;
            let sending = send(&grants, &outbound, allowed, request);
            let response = match options.and_then(|options| options.first_byte_timeout) {
                Some(patience) => {
                    tokio::time::timeout(patience, sending).await.map_err(|_| Error::ConnectionReadTimeout)?
                }
                None => sending.await,
            };
            Ok((response?, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        64 * limits::KIB
    }
}

async fn send(
    grants: &CallGrants,
    Outbound { clients, mocks }: &Outbound,
    (allowed, socket): (AllowedRequest, Hold),
    request: Request<WasiBody>,
) -> Result<Response<WasiBody>, Error> {
    let AllowedRequest { url, target, grant, .. } = &allowed;
    let (parts, body) = request.into_parts();
    let too_large = |_| Error::HttpRequestBodySize(Some(limits::REQUEST_BODY_BYTES as u64));
    let body = Limited::new(body, limits::REQUEST_BODY_BYTES).collect().await.map_err(too_large)?.to_bytes();
    if let Some(mocks) = mocks {
        grants.note_granted(parts.method.as_str(), target);
        let mocked = mocks.answer(&parts.method, url).ok_or(Error::ConnectionRefused)?;
        return response::for_guest(mocked.into(), grant.clone(), socket);
    }
    // The body comes first, since the guest may read something while it writes that.
    if !grants.may_send(&allowed).await {
        return Err(Error::HttpRequestDenied);
    }
    let asks_for_coding = parts.headers.contains_key(header::ACCEPT_ENCODING);
    let mut outgoing = allowed.outgoing(parts.headers);
    if !body.is_empty() || matches!(parts.method, Method::POST | Method::PUT | Method::PATCH) {
        outgoing.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
        *outgoing.body_mut() = Some(body.into());
    }
    // Noted before it is sent, since a request that is abandoned may still arrive.
    grants.note_granted(parts.method.as_str(), target);
    let response = clients.send(&allowed, outgoing).await.map_err(|error| classify(&error));
    if matches!(response, Err(Error::DestinationIpProhibited)) {
        grants.note_private_address(&allowed);
    }
    response::for_guest(crate::grants::decompressed(response?, &allowed, asks_for_coding), grant.clone(), socket)
}

fn classify(error: &anyhow::Error) -> Error {
    let mentions = |word: &str| error.chain().any(|cause| cause.to_string().contains(word));
    let of_client = error.downcast_ref::<reqwest::Error>();
    if error.chain().any(|cause| cause.is::<NotPublic>()) {
        Error::DestinationIpProhibited
    } else if of_client.is_some_and(reqwest::Error::is_builder) {
        Error::ConfigurationError
    } else if of_client.is_some_and(reqwest::Error::is_timeout) {
        Error::ConnectionTimeout
    } else if mentions("dns error") {
        Error::DnsError { rcode: None, info_code: None }
    } else if mentions("certificate") {
        Error::TlsCertificateError
    } else if mentions("tunnel error") {
        tracing::warn!("the proxy did not pass a tool's request on: {}", error.root_cause());
        Error::DestinationUnavailable
    } else if of_client.is_some_and(reqwest::Error::is_connect) {
        Error::ConnectionRefused
    } else {
        Error::HttpProtocolError
    }
}
