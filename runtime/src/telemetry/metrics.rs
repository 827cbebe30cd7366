//! Counts of this process's calls, in Prometheus's text format.

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::store::audit::{Decision, Record};

const SECONDS: [f64; 10] = [0.000_25, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0];

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct ByTool {
    tool: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct ByStatus {
    tool: String,
    status: &'static str,
}

pub(crate) struct Metrics {
    calls: Family<ByStatus, Counter>,
    durations: Family<ByTool, Histogram, fn() -> Histogram>,
    credits: Family<ByTool, Counter>,
    /// Each tool's count of successes and its durations. Finding them in their families would cost far more.
    of_successes: RwLock<HashMap<String, (Counter, Histogram)>>,
}

/// How things stand at the moment of a scrape.
pub(crate) struct Gauges {
    pub running: usize,
    pub waiting: usize,
    pub serving: usize,
    pub broken: usize,
    pub auditing: bool,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            calls: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            credits: Family::default(),
            of_successes: RwLock::default(),
        }
    }
}

impl Metrics {
    /// Only a tool that exists has a kind. A caller's own words never become a label.
    pub(crate) fn count(&self, record: &Record, status: &'static str) {
        let tool = record.tool.as_deref().filter(|_| record.kind.is_some()).unwrap_or_default();
        let by_tool = || ByTool { tool: tool.into() };
        let micros = record.duration_us.filter(|_| record.decision == Some(Decision::Allowed) && record.kind.is_some());
        let seconds = micros.map(|micros| micros as f64 / 1e6);
        if let Some(credits) = record.credits {
            self.credits.get_or_create(&by_tool()).inc_by(credits.unsigned_abs());
        }
        if let (Some(seconds), "ok") = (seconds, status)
            && let Some((calls, durations)) = self.of_successes.read().get(tool)
        {
            calls.inc();
            return durations.observe(seconds);
        }
        let calls = self.calls.get_or_create_owned(&ByStatus { tool: tool.into(), status });
        calls.inc();
        if let Some(seconds) = seconds {
            let durations = self.durations.get_or_create_owned(&by_tool());
            durations.observe(seconds);
            if status == "ok" {
                self.of_successes.write().insert(tool.into(), (calls, durations));
            }
        }
    }

    pub(crate) fn text(&self, gauges: &Gauges) -> String {
        let mut registry = Registry::with_prefix("toolcell");
        registry.register("calls", "Calls that have ended, refused ones too", self.calls.clone());
        registry.register(
            "call_duration_seconds",
            "Time from arrival to outcome, of calls that ran",
            self.durations.clone(),
        );
        registry.register("credits", "Credits charged", self.credits.clone());
        for (name, help, value) in [
            ("running_calls", "Calls that hold a slot", gauges.running),
            ("waiting_calls", "Calls that wait for a slot", gauges.waiting),
            ("serving_capabilities", "Capabilities that are on", gauges.serving),
            ("broken_capabilities", "Capabilities that are off because something is wrong", gauges.broken),
            ("store_up", "Whether the audit log can be written", gauges.auditing.into()),
        ] {
            registry.register(name, help, ConstGauge::new(value as f64));
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, &registry);
        text
    }
}
