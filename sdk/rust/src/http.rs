//! HTTP requests, to the URLs that the policy grants. Redirects are returned, not followed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::streams::StreamError;

use crate::{Failure, Result};

/// A request that is being put together.
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    limit: usize,
}

/// A server's answer, whatever its status.
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, up to the request's [`limit`](Request::limit).
    pub body: Vec<u8>,
}

/// Sends a GET request.
pub fn get(url: &str) -> Result<Response> {
    Request::new("GET", url).send()
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_ascii_uppercase(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            limit: usize::MAX,
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Stops reading the response's body after this many bytes.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn head(&self) -> Option<OutgoingRequest> {
        let (scheme, rest) = self.url.split('#').next()?.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            _ => return None,
        };
        let request = OutgoingRequest::new(Fields::from_list(&self.headers).ok()?);
        request.set_method(&Method::Other(self.method.clone())).ok()?;
        request.set_scheme(Some(&scheme)).ok()?;
        request.set_authority(Some(authority)).ok()?;
        request.set_path_with_query(Some(&format!("/{}", path.strip_prefix('/').unwrap_or(path)))).ok()?;
        Some(request)
    }

    /// Sends the request. It fails with the code `denied` if the policy does not grant it.
    pub fn send(self) -> Result<Response> {
        self.start()?.wait()
    }

    /// Sends the request, and does not wait for its answer, so that others can be sent meanwhile.
    pub fn start(self) -> Result<Pending> {
        let malformed = || {
            Failure::new(
                "invalid_request",
                format!("{} is not an http or https URL, or a header is not allowed", self.url),
            )
        };
        let request = self.head().ok_or_else(malformed)?;
        let body = request.body().map_err(|()| malformed())?;
        let failed = |error| failure(error).context(format_args!("{} {}", self.method, self.url));
        let pending = outgoing_handler::handle(request, None).map_err(failed)?;
        if let Ok(stream) = body.write() {
            // If the request was refused, writing fails, and the response below says why.
            let _ = self.body.chunks(4096).try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
        }
        let _ = OutgoingBody::finish(body, None);
        Ok(Pending { answer: pending, request: self })
    }
}

/// A request that has been sent.
#[must_use]
pub struct Pending {
    answer: FutureIncomingResponse,
    request: Request,
}

impl Pending {
    /// Waits for the whole answer.
    pub fn wait(self) -> Result<Response> {
        let Request { method, url, limit, .. } = self.request;
        self.answer.subscribe().block();
        let response = self.answer.get().and_then(Result::ok).unwrap_or(Err(ErrorCode::HttpResponseIncomplete));
        response
            .and_then(|response| read(&response, limit))
            .map_err(|error| failure(error).context(format_args!("{method} {url}")))
    }
}

fn read(response: &IncomingResponse, limit: usize) -> Result<Response, ErrorCode> {
    let headers = response
        .headers()
        .entries()
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()));
    let mut whole = Response { status: response.status(), headers: headers.collect(), body: Vec::new() };
    let body = response.consume().map_err(|()| ErrorCode::HttpResponseIncomplete)?;
    let stream = body.stream().map_err(|()| ErrorCode::HttpResponseIncomplete)?;
    while whole.body.len() < limit {
        match stream.blocking_read((limit - whole.body.len()).min(1 << 16) as u64) {
            Ok(chunk) => whole.body.extend(chunk),
            Err(StreamError::Closed) => break,
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(wasip2::http::types::http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete));
            }
        }
    }
    Ok(whole)
}

fn failure(error: ErrorCode) -> Failure {
    match error {
        ErrorCode::HttpRequestDenied => Failure::new("denied", "this tool was not granted that request"),
        ErrorCode::DestinationIpProhibited => {
            Failure::new("denied", "the host is at a private address, which this tool was not granted")
        }
        ErrorCode::DnsError(_) => Failure::new("network", "the host's name is not known").retryable(),
        ErrorCode::ConnectionRefused | ErrorCode::ConnectionTimeout => {
            Failure::new("network", "the server cannot be reached").retryable()
        }
        other => Failure::new("network", format!("{other:?}").replace("ErrorCode::", "")),
    }
}

impl Response {
    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as UTF-8, with anything else replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}
