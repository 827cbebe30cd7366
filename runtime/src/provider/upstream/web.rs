//! The client's side of Streamable HTTP.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{TryFutureExt as _, TryStreamExt as _};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::redirect::{Attempt, Policy};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use url::Url;

use super::Login;
use super::events::{Resumption, read_events};
use super::link::{self, LinkError, Notify};
use crate::model::mcp::{SESSION, VERSION_KEY};
use crate::model::{json, limits, text};
use crate::platform;

const VERSION: &str = "mcp-protocol-version";
/// The pause before a stream is taken up again, unless the server names one, and the tries that may bring nothing new.
const RESUME_TIME: Duration = Duration::from_millis(250);
const RESUMPTIONS: usize = 20;
const REDIRECTS: usize = 5;
const END_SESSION_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Web {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    /// What the last `initialize` agreed on: a session's id, if any, and the protocol's version.
    agreed: Mutex<HeaderMap>,
    login: Option<Arc<Login>>,
    /// How long the server wants to be left alone once its own stream has ended.
    retry_time: Mutex<Option<Duration>>,
}

/// A credential must not follow a redirect to another origin, nor a POST turn into a GET.
fn follow(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let same_origin = attempt.previous().iter().all(|before| before.origin() == attempt.url().origin());
    if same_origin && matches!(attempt.status().as_u16(), 307 | 308) && attempt.previous().len() <= REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Any text as a header's value, the way that 2026-07-28 encodes it.
fn header_value(text: &str) -> Option<HeaderValue> {
    let is_plain =
        text == text.trim() && text.bytes().all(|byte| (0x20..0x7f).contains(&byte)) && !text.starts_with("=?base64?");
    HeaderValue::try_from(if is_plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) })
        .ok()
}

/// The arguments that a tool's schema wants repeated as headers.
pub(super) fn parameter_headers(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let header = property["x-mcp-header"]
            .as_str()
            .and_then(|header| HeaderName::try_from(format!("mcp-param-{header}")).ok());
        match &arguments[name] {
            nested @ Value::Object(_) => parameter_headers(property, nested, headers),
            Value::Null | Value::Array(_) => {}
            value => headers
                .extend(header.zip(header_value(&value.as_str().map_or_else(|| value.to_string(), String::from)))),
        }
    }
}

fn describe(error: reqwest::Error) -> LinkError {
    // The URL may hold a secret, and the innermost cause says most.
    let unreached = error.is_connect();
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
        // What `openssl req -x509` makes by default, and rustls has no words for.
        .replace(
            "Other(OtherError(CaUsedAsEndEntity))",
            "it is an authority's; make one with basicConstraints=CA:FALSE",
        );
    if unreached {
        LinkError::Unreached(format!("it cannot be reached: {cause}"))
    } else {
        LinkError::Lost(format!("the connection was lost: {cause}"))
    }
}

impl Web {
    pub(crate) async fn new(url: Url, headers: HeaderMap) -> Result<Self, LinkError> {
        let is_local = url.host_str().is_some_and(crate::config::is_loopback);
        let build = move || {
            platform::choose_tls_provider();
            let builder =
                reqwest::Client::builder().redirect(Policy::custom(follow)).connect_timeout(limits::CONNECT_TIME);
            // Servers close idle connections after as little as 5 s, and a call sent just then is lost.
            let builder = builder
                .pool_idle_timeout(Duration::from_secs(3))
                .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")));
            if is_local { builder.no_proxy() } else { builder }.build().map_err(describe)
        };
        let client =
            tokio::task::spawn_blocking(build).await.map_err(|error| LinkError::Unreached(error.to_string()))??;
        Ok(Self { client, url, headers, agreed: Mutex::default(), login: None, retry_time: Mutex::default() })
    }

    pub(super) fn signed_in(self, login: Option<Arc<Login>>) -> Self {
        Self { login, ..self }
    }

    pub(super) fn retry_time(&self) -> Option<Duration> {
        *self.retry_time.lock()
    }

    /// The session's id, if the server gave one.
    pub(crate) fn session(&self) -> Option<HeaderValue> {
        self.agreed.lock().get(SESSION).cloned()
    }

    async fn send(&self, method: Method, mut headers: HeaderMap, body: String) -> Result<reqwest::Response, LinkError> {
        let in_session = headers.contains_key(SESSION);
        headers.extend(self.headers.clone());
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let body = bytes::Bytes::from(body);
        let attempt = |token: Option<String>| {
            let mut request = self.client.request(method.clone(), self.url.clone()).headers(headers.clone());
            if !body.is_empty() {
                request = request.header(header::CONTENT_TYPE, "application/json").body(body.clone());
            }
            if let Some(token) = token { request.bearer_auth(token) } else { request }.send().map_err(describe)
        };
        let response = match &self.login {
            Some(login) => login.with_token(attempt).await?,
            None => attempt(None).await?,
        };
        match response.status() {
            StatusCode::NOT_FOUND if in_session => Err(LinkError::SessionOver),
            status if status.is_redirection() => Err(LinkError::Protocol(format!(
                "it redirects ({status}) to where its credentials may not follow; use the final URL"
            ))),
            _ => Ok(response),
        }
    }

    fn headers_for(&self, message: &Value) -> HeaderMap {
        let params = &message["params"];
        let method = message["method"].as_str().unwrap_or_default();
        let Some(version) = params["_meta"][VERSION_KEY].as_str() else {
            return if method == "initialize" { HeaderMap::new() } else { self.agreed.lock().clone() };
        };
        let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
        let fields = [(VERSION, Some(version)), ("mcp-method", Some(method)), ("mcp-name", name)];
        fields
            .into_iter()
            .filter_map(|(header, text)| Some((HeaderName::from_static(header), header_value(text?)?)))
            .collect()
    }

    /// Sends a message. For a request it returns the response, and gives `notify` what comes before.
    pub(crate) async fn post(
        &self,
        message: &Value,
        more_headers: HeaderMap,
        notify: &Notify,
    ) -> Result<Value, LinkError> {
        let mut headers = self.headers_for(message);
        headers.extend(more_headers);
        let response = self.send(Method::POST, headers, message.to_string()).await?;
        let status = response.status();
        let session = response.headers().get(SESSION).cloned();
        let Some(id) = message.get("method").and(message.get("id")) else { return Ok(Value::Null) };
        let mut answer = if is_stream(&response) {
            self.read_to_answer(response, id, notify, session.clone()).await
        } else {
            read_whole(response, id).await
        };
        if let Some(login) = &self.login {
            answer = login.keep_out_of(answer);
        }
        let mut answer = answer?;
        // Some servers spell an unknown session as 400. An error without an id comes from the
        // transport, before the request was looked at; one with an id may come from the tool.
        let names_session =
            answer["error"]["message"].as_str().is_some_and(|why| why.to_ascii_lowercase().contains("session"));
        if status == StatusCode::BAD_REQUEST && answer["id"].is_null() && names_session && self.session().is_some() {
            return Err(LinkError::SessionOver);
        }
        answer["id"] = id.clone();
        if let Some(version) =
            answer["result"]["protocolVersion"].as_str().filter(|_| message["method"] == "initialize")
        {
            let fields = [(SESSION, session), (VERSION, header_value(version))];
            *self.agreed.lock() =
                fields.into_iter().filter_map(|(name, value)| Some((HeaderName::from_static(name), value?))).collect();
        }
        Ok(answer)
    }

    /// A server may close a stream before the answer, and hand out the rest to whoever names the last event.
    async fn read_to_answer(
        &self,
        mut response: reqwest::Response,
        id: &Value,
        notify: &Notify,
        session: Option<HeaderValue>,
    ) -> Result<Value, LinkError> {
        let notify = &self.screened(notify);
        let mut resumption = Resumption::default();
        let mut tries_left = RESUMPTIONS;
        loop {
            let before = resumption.last_event.clone();
            let lost = match read_events(response, Some(id), notify, &mut resumption).await {
                Err(lost @ LinkError::Lost(_)) => lost,
                ended => return ended,
            };
            tries_left = if resumption.last_event == before { tries_left - 1 } else { RESUMPTIONS };
            let Some(last_event) = resumption.last_event.clone() else { return Err(lost) };
            let mut headers = self.agreed.lock().clone();
            headers.extend(session.clone().map(|session| (HeaderName::from_static(SESSION), session)));
            headers.insert("last-event-id", last_event);
            // Whatever fails now, the request may have been acted on.
            response = loop {
                if tries_left == 0 {
                    return Err(lost);
                }
                tokio::time::sleep(resumption.retry.unwrap_or(RESUME_TIME).max(RESUME_TIME / 10)).await;
                match self.send(Method::GET, headers.clone(), String::new()).await {
                    Ok(resumed) if is_stream(&resumed) => break resumed,
                    Ok(refused) if !refused.status().is_server_error() => return Err(lost),
                    _ => tries_left -= 1,
                }
            };
        }
    }

    fn screened(&self, notify: &Notify) -> Notify {
        let Some(login) = self.login.clone() else { return notify.clone() };
        let notify = notify.clone();
        Arc::new(move |message| login.keep_out_of(Ok(message)).into_iter().for_each(&*notify))
    }

    /// Sends plain JSON, and returns the JSON of the answer, whatever its status.
    pub(crate) async fn exchange(&self, message: &Value) -> Result<Value, LinkError> {
        let exchanging = async {
            let response = self.send(Method::POST, HeaderMap::new(), message.to_string()).await?;
            let mut body = Vec::new();
            reader(response).take(limits::MIB as u64).read_to_end(&mut body).await.map_err(|_| cut_off())?;
            Ok(json::parse_request(&body).unwrap_or_default())
        };
        tokio::time::timeout(limits::HTTP_READ_TIME, exchanging).await.unwrap_or_else(|_| Err(cut_off()))
    }

    /// Reads the session's own stream of messages. `Ok` means that the server offers none.
    pub(crate) async fn listen(&self, notify: &Notify) -> Result<(), LinkError> {
        let headers = self.agreed.lock().clone();
        let response = self.send(Method::GET, headers, String::new()).await?;
        match response.status() {
            _ if is_stream(&response) => {
                let mut resumption = Resumption::default();
                let ended = read_events(response, None, &self.screened(notify), &mut resumption).await;
                *self.retry_time.lock() = resumption.retry;
                ended.map(drop)
            }
            status if status.is_server_error() => Err(LinkError::Unreached(format!("it answered {status}"))),
            _ => Ok(()),
        }
    }

    pub(crate) async fn end_session(&self) {
        let headers = std::mem::take(&mut *self.agreed.lock());
        if headers.contains_key(SESSION) {
            let _ = tokio::time::timeout(END_SESSION_TIME, self.send(Method::DELETE, headers, String::new())).await;
        }
    }
}

fn is_stream(response: &reqwest::Response) -> bool {
    response.status().is_success()
        && response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

pub(super) fn reader(response: reqwest::Response) -> impl tokio::io::AsyncBufRead + Unpin {
    tokio_util::io::StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))
}

pub(super) fn cut_off() -> LinkError {
    LinkError::Lost("the connection ended before the answer".into())
}

fn seconds_to_wait(response: &reqwest::Response) -> Option<u64> {
    let written = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until = || {
        jiff::fmt::rfc2822::parse(written)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .as_secs()
            .try_into()
            .ok()
    };
    written.trim().parse().ok().or_else(until)
}

async fn read_whole(response: reqwest::Response, id: &Value) -> Result<Value, LinkError> {
    let status = response.status();
    if status == StatusCode::TOO_MANY_REQUESTS {
        return Err(LinkError::Limited(seconds_to_wait(&response)));
    }
    let mut body = Vec::new();
    reader(response)
        .take(limits::UPSTREAM_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut body)
        .await
        .map_err(|_| cut_off())?;
    if body.len() > limits::UPSTREAM_MESSAGE_BYTES {
        return Err(LinkError::too_long());
    }
    match link::parse(&body)? {
        Some(answer) if answer["id"] == *id && answer.get("method").is_none() => Ok(answer),
        // A refusal of the request as a whole may not know its id.
        Some(answer) if answer["error"]["code"].is_i64() => Ok(answer),
        _ if status.is_success() => Err(LinkError::Protocol("its answer is not MCP".into())),
        other => {
            let words = other
                .as_ref()
                .and_then(|body| body["error"]["message"].as_str())
                .map(|words| format!(": {}", text::brief(words, link::RAW_WORDS)));
            let why = format!("it answered {status}{}", words.unwrap_or_default());
            Err(match status.as_u16() {
                401 => LinkError::Unauthenticated(why),
                502..=504 => LinkError::Lost(why),
                _ => LinkError::Protocol(why),
            })
        }
    }
}
