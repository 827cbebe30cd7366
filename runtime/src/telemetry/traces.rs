//! A span for each call, sent in batches as OTLP's JSON over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, bail};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::TraceParent;
use crate::config::{Home, Telemetry, Variables};
use crate::model::id;
use crate::model::{Code, Feature};
use crate::store::audit::Record;
use crate::transfer;

/// Spans that wait for the collector. Past this they are dropped.
const BACKLOG: usize = 8_192;
const BATCH: usize = 1_024;
const GATHERING: Duration = Duration::from_millis(500);
const SEND_TIME: Duration = Duration::from_secs(5);
/// The pauses before a batch is sent again double from the first, unless the collector names one.
const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the last spans may hold up a stop.
const FLUSH_TIME: Duration = Duration::from_secs(1);
/// OTLP's numbers for a server's span, and for a status of error.
const SERVER: u8 = 2;
const ERROR: u8 = 2;

/// What was called, if it exists. A caller's own words never name a span.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub feature: Feature,
    pub name: &'a str,
}

pub(crate) struct Traces {
    spans: mpsc::Sender<Value>,
    /// Whether a span found no room since the last batch was sent.
    dropped: Arc<AtomicBool>,
    closing: CancellationToken,
    sending: Mutex<JoinHandle<()>>,
}

fn attributes<const N: usize>(pairs: [(&str, Option<&str>); N]) -> Value {
    pairs.into_iter().filter_map(|(key, text)| Some(json!({"key": key, "value": {"stringValue": text?}}))).collect()
}

impl Traces {
    /// `None` unless an endpoint is set.
    pub(crate) fn start(settings: &Telemetry, home: &Home) -> Result<Option<Self>> {
        let Some(endpoint) = &settings.otlp_endpoint else { return Ok(None) };
        let url = Url::parse(Variables::fill(home, endpoint)?.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context(
            "`otlp_endpoint` under [telemetry] is not a web address\nhelp: write it like \"http://localhost:4318\"",
        )?;
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/').trim_end_matches("/v1/traces")));
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.otlp_headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(Variables::fill(home, value)?).ok());
            headers.extend([header
                .with_context(|| format!("{name:?} in `otlp_headers` under [telemetry] is not a valid header"))?]);
        }
        let request = transfer::client(&url)?.post(url).headers(headers).timeout(SEND_TIME);
        let service = settings.service_name.as_deref().or(Some("toolcell"));
        let resource = json!({"attributes": attributes([("service.name", service), ("service.version", Some(env!("CARGO_PKG_VERSION")))])});
        let (spans, queued) = mpsc::channel(BACKLOG);
        let dropped = Arc::default();
        let closing = CancellationToken::new();
        let sending = tokio::spawn(send_all(queued, Arc::clone(&dropped), request, resource, closing.clone()));
        Ok(Some(Self { spans, dropped, closing, sending: Mutex::new(sending) }))
    }

    /// A span is not recorded if its caller's is not.
    pub(crate) fn add(
        &self,
        record: &Record,
        subject: Option<Subject<'_>>,
        error: Option<Code>,
        took: Duration,
        own: TraceParent,
        parent: Option<TraceParent>,
    ) {
        if !own.sampled {
            return;
        }
        let Ok(room) = self.spans.try_reserve() else { return self.dropped.store(true, Ordering::Relaxed) };
        let end = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let error = error.filter(|code| *code != Code::PendingApproval);
        let Subject { feature, name } = subject.unwrap_or(Subject { feature: Feature::Tool, name: "" });
        let method = match feature {
            Feature::Tool => "tools/call",
            Feature::Resource => "resources/read",
            Feature::Prompt => "prompts/get",
            Feature::Completion => "completion/complete",
        };
        let tool = Some(name).filter(|name| feature == Feature::Tool && !name.is_empty());
        room.send(json!({
            "traceId": id::hex(&own.trace),
            "spanId": id::hex(&own.span),
            "parentSpanId": parent.map(|parent| id::hex(&parent.span)).unwrap_or_default(),
            "name": format!("{method} {name}").trim_end(),
            "kind": SERVER,
            "startTimeUnixNano": end.saturating_sub(took).as_nanos().to_string(),
            "endTimeUnixNano": end.as_nanos().to_string(),
            "attributes": attributes([
                ("mcp.method.name", Some(method)), ("gen_ai.tool.name", tool), ("error.type", error.map(Code::as_str)),
                ("toolcell.call.id", record.id.as_deref()), ("toolcell.account", record.account.as_deref()),
                ("toolcell.tenant", record.tenant.as_deref()),
            ]),
            "status": {"code": if error.is_some() { ERROR } else { 0 }},
        }));
    }

    pub(crate) async fn close(&self) {
        self.closing.cancel();
        let mut sending = self.sending.lock().await;
        if !sending.is_finished() && tokio::time::timeout(FLUSH_TIME, &mut *sending).await.is_err() {
            sending.abort();
        }
    }
}

/// Sends it again after the failures that OTLP calls retryable.
async fn send(request: &reqwest::RequestBuilder, batch: &Value) -> Result<()> {
    let mut failures = 0;
    loop {
        let response = request.try_clone().context("the request cannot be repeated")?.json(batch).send().await;
        let asked = match response.map_err(reqwest::Error::without_url) {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) if failures < RETRIES && [429, 502, 503, 504].contains(&response.status().as_u16()) => {
                response
                    .headers()
                    .get(http::header::RETRY_AFTER)
                    .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
            }
            Ok(response) => bail!("it answered {}", response.status()),
            Err(_) if failures < RETRIES => None,
            Err(error) => return Err(error.into()),
        };
        tokio::time::sleep(asked.map_or(FIRST_PAUSE * (1 << failures), Duration::from_secs).min(LONGEST_PAUSE)).await;
        failures += 1;
    }
}

async fn send_all(
    mut queued: mpsc::Receiver<Value>,
    dropped: Arc<AtomicBool>,
    request: reqwest::RequestBuilder,
    resource: Value,
    closing: CancellationToken,
) {
    let mut was_failing = false;
    let mut was_full = false;
    loop {
        let mut spans = Vec::new();
        tokio::select! {
            biased;
            1.. = queued.recv_many(&mut spans, BATCH) => {}
            () = closing.cancelled() => return,
        }
        let batch = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "toolcell"}, "spans": spans}]}]});
        let sent = send(&request, &batch).await;
        if let (Err(error), false) = (&sent, std::mem::replace(&mut was_failing, sent.is_err())) {
            tracing::warn!("spans are dropped, because the collector does not take them: {error:#}");
        }
        if !std::mem::replace(&mut was_full, dropped.swap(false, Ordering::Relaxed)) && was_full {
            tracing::warn!("spans are dropped, because the collector is too slow");
        }
        if queued.len() < BATCH {
            closing.run_until_cancelled(tokio::time::sleep(GATHERING)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read as _, Seek as _};

    use super::*;

    #[tokio::test]
    async fn a_burst_past_the_backlog_is_dropped_with_one_warning() {
        let mut log = Arc::new(tempfile::tempfile().unwrap());
        let _logging = tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log.clone()).finish());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (counts, mut counted) = mpsc::unbounded_channel();
        let otlp_endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
        let collect = async move |batch: String| counts.send(batch.matches("traceId").count()).unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(collect)).into_future());
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(&folder.path().join("home")), Some(&folder.path().join("cache"))).unwrap();
        let traces = Traces::start(&Telemetry { otlp_endpoint, ..Telemetry::default() }, &home).unwrap().unwrap();

        // The runtime has one thread, so nothing is sent meanwhile.
        (0..10_000)
            .for_each(|_| traces.add(&Record::default(), None, None, Duration::ZERO, TraceParent::below(None), None));
        traces.closing.cancel();
        traces.sending.into_inner().await.unwrap();

        assert_eq!(std::iter::from_fn(|| counted.try_recv().ok()).sum::<usize>(), 8_192);
        let mut written = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut written)).unwrap();
        assert_eq!(written.matches("the collector is too slow").count(), 1, "{written}");
    }
}
