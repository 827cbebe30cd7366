//! One timed run: its requests, the check of every reply, and its figures.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// Stands for a number that is each call's own, in the request and in what its reply must hold.
const NONCE: &str = "@NONCE@";

#[derive(Deserialize)]
pub(crate) struct Run {
    /// `method` and `params`.
    request: serde_json::Map<String, Value>,
    /// Text that every reply must hold.
    expect: Vec<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub in_flight: usize,
    seconds: f64,
    /// Ends the run after this many calls, if that comes first.
    calls: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct Reply {
    pub id: Option<u64>,
    result: Option<CallResult>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct CallResult {
    #[serde(rename = "isError", default)]
    is_error: bool,
}

pub(crate) struct Tally {
    template: Vec<String>,
    expect: Vec<String>,
    started: Instant,
    until: Instant,
    next_id: u64,
    last_id: u64,
    latencies: Vec<Duration>,
    wrong: u64,
    first_wrong: Option<String>,
}

impl Tally {
    pub(crate) fn new(run: &Run, first_id: u64) -> Self {
        let members = json!(run.request).to_string();
        let request = format!(r#"{{"jsonrpc":"2.0","id":{NONCE},{}"#, &members[1..]);
        Self {
            template: request.split(NONCE).map(String::from).collect(),
            expect: run.expect.clone(),
            started: Instant::now(),
            until: Instant::now() + Duration::from_secs_f64(run.seconds),
            next_id: first_id,
            last_id: run.calls.map_or(u64::MAX, |calls| first_id + calls),
            latencies: Vec::new(),
            wrong: 0,
            first_wrong: None,
        }
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// The next request and its id, unless the run is over.
    pub(crate) fn request(&mut self) -> Option<(u64, String)> {
        let id = Some(self.next_id).filter(|id| *id < self.last_id && Instant::now() < self.until)?;
        self.next_id += 1;
        Some((id, self.template.join(&id.to_string())))
    }

    pub(crate) fn check(&mut self, id: u64, sent: Instant, reply: Option<Reply>, text: &[u8]) {
        self.latencies.push(sent.elapsed());
        let succeeded = reply.is_some_and(|reply| {
            reply.id == Some(id) && reply.error.is_none() && reply.result.is_some_and(|result| !result.is_error)
        });
        let holds =
            |part: &String| memchr::memmem::find(text, part.replace(NONCE, &id.to_string()).as_bytes()).is_some();
        if !succeeded || !self.expect.iter().all(holds) {
            self.wrong += 1;
            self.first_wrong.get_or_insert_with(|| String::from_utf8_lossy(&text[..text.len().min(1_000)]).into());
        }
    }

    pub(crate) fn figures(mut self) -> Value {
        let seconds = self.started.elapsed().as_secs_f64();
        self.latencies.sort_unstable();
        let micros = |rank: usize| {
            let index = (self.latencies.len() * rank).div_ceil(100).saturating_sub(1);
            self.latencies.get(index).map(|latency| latency.as_secs_f64() * 1e6)
        };
        json!({
            "calls": self.latencies.len(), "seconds": seconds, "wrong": self.wrong, "first_wrong": self.first_wrong,
            "p50_us": micros(50), "p99_us": micros(99), "max_us": micros(100),
        })
    }
}
