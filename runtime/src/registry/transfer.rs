//! HTTP for fetching components: encrypted unless it stays on this machine, and bounded.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response};
use url::Url;

use crate::config::is_loopback;
use crate::model::{limits, text};
use crate::platform;

const REDIRECTS: usize = 5;
/// One request with its answer. The largest component needs 150 KB/s.
const WHOLE_TIME: Duration = Duration::from_secs(30 * 60);

/// Takes the bytes so far, and how many are expected.
pub(crate) type Progress<'a> = &'a (dyn Fn(usize, Option<u64>) + Sync);

fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// Whether a server at `from` may send us on to `to`. One elsewhere may not lead to this machine.
pub(super) fn may_lead(from: &Url, to: &Url) -> bool {
    if is_local(to) { is_local(from) && matches!(to.scheme(), "http" | "https") } else { to.scheme() == "https" }
}

/// reqwest itself keeps credentials from following a redirect to another host or port.
fn follow(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    match attempt.previous() {
        before @ [.., last] if before.len() <= REDIRECTS && may_lead(last, attempt.url()) => attempt.follow(),
        _ => attempt.error("it redirects too often, or to an address that is not safe"),
    }
}

pub(super) fn client(url: &Url) -> Result<Client> {
    platform::choose_tls_provider();
    let builder = Client::builder()
        .redirect(Policy::custom(follow))
        .referer(false)
        .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")));
    let builder = builder.connect_timeout(limits::CONNECT_TIME).timeout(WHOLE_TIME);
    Ok(if is_local(url) { builder.no_proxy() } else { builder }.build()?)
}

/// A URL may hold a signature or a password, so the error names none.
pub(super) async fn send(request: RequestBuilder, patience: Duration) -> Result<Response> {
    let sent = tokio::time::timeout(patience, request.send()).await.context("the server does not answer")?;
    sent.map_err(|error| anyhow!(error.without_url()).context("the server cannot be reached"))
}

pub(super) async fn body(mut response: Response, limit: usize, progress: Progress<'_>) -> Result<Vec<u8>> {
    let (expected, mut body) = (response.content_length(), Vec::new());
    let too_large = || format!("the server's answer is larger than {}", text::size(limit as u64));
    ensure!(expected.is_none_or(|length| length <= limit as u64), too_large());
    loop {
        let chunk = tokio::time::timeout(limits::HTTP_READ_TIME, response.chunk())
            .await
            .context("the server has stopped sending")?;
        let Some(chunk) = chunk.map_err(reqwest::Error::without_url).context("the download was cut short")? else {
            return Ok(body);
        };
        ensure!(body.len() + chunk.len() <= limit, too_large());
        body.extend_from_slice(&chunk);
        progress(body.len(), expected);
    }
}

/// A component at a web address.
pub(crate) async fn download(url: &Url, progress: Progress<'_>) -> Result<Vec<u8>> {
    ensure!(may_lead(url, url), "anyone on the way could replace a component that comes over http\nhelp: use https");
    let response = send(client(url)?.get(url.clone()), limits::HTTP_READ_TIME).await?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    body(response, limits::COMPONENT_BYTES, progress).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_server_leads_to_plain_http_or_from_afar_to_this_machine() {
        let leads = |from: &str, to: &str| may_lead(&from.parse().unwrap(), &to.parse().unwrap());
        assert!(leads("https://a.test", "https://b.test") && leads("http://localhost:1", "http://127.0.0.1:2"));
        assert!(!leads("https://a.test", "http://a.test") && !leads("http://localhost", "http://a.test"));
        assert!(!leads("https://a.test", "https://localhost") && !leads("https://a.test", "file:///a"));
    }
}
