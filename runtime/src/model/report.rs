//! What a provider reports about a call, beside its outcome.

use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{limits, text};

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub done: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// Lets through the reports that a caller can use: rising, and not too often.
#[derive(Default)]
pub(crate) struct ProgressThrottle {
    last: Option<(Instant, f64)>,
}

impl ProgressThrottle {
    pub(crate) fn pass(&mut self, done: f64, total: Option<f64>, message: Option<String>) -> Option<Progress> {
        let early = self.last.is_some_and(|(at, _)| at.elapsed() < limits::PROGRESS_INTERVAL);
        if !done.is_finite() || self.last.is_some_and(|(_, before)| done <= before) || (early && total != Some(done)) {
            return None;
        }
        // The report that reaches the total is worth sending early, but then it is the last.
        self.last = Some((Instant::now(), if early { f64::INFINITY } else { done }));
        let message = message.map(|message| text::brief(&message, limits::KIB).into_owned());
        Some(Progress { done, total: total.filter(|total| total.is_finite()), message })
    }
}

/// Takes progress reports. It must not block.
pub(crate) type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

/// Puts a form to the user of the client that made a call.
#[derive(Clone)]
pub(crate) struct Asker {
    /// The same for all calls of one connection or session.
    pub client: usize,
    /// From MCP's parameters to its result, unless the client fails.
    pub ask: Arc<dyn Fn(Value) -> BoxFuture<'static, Option<Value>> + Send + Sync>,
}

/// MCP's levels, least severe first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    /// From a line's first word, as in `WARNING: …` or `[error] …`.
    pub(crate) fn of_line(line: &str) -> Self {
        let word =
            line.trim_start_matches([' ', '[']).split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        match word.to_ascii_lowercase().as_str() {
            "trace" | "debug" => Self::Debug,
            "notice" => Self::Notice,
            "warn" | "warning" => Self::Warning,
            "error" => Self::Error,
            "critical" | "fatal" => Self::Critical,
            _ => Self::Info,
        }
    }
}

/// Takes a guest's log lines. It must not block.
pub(crate) type LogSink = Arc<dyn Fn(LogLevel, String) + Send + Sync>;

/// Something that a guest reached for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Access {
    /// `read`, `write`, an HTTP method, and so on.
    pub action: String,
    pub target: String,
    pub granted: bool,
    /// For a denial: why, and what would allow it.
    #[serde(skip)]
    pub hint: String,
}

/// A call's distinct accesses. Granted ones cannot crowd out denied ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Accesses {
    pub list: Vec<Access>,
    /// Accesses that did not fit in the list.
    pub omitted: u64,
    /// Whether a change to a file or a key was denied, in the list or not.
    pub has_denied_write: bool,
}

impl Accesses {
    pub(crate) fn granted(&mut self, action: &str, target: &str) {
        self.note(action, target, true, String::new);
    }

    pub(crate) fn denied(&mut self, action: &str, target: &str, hint: impl FnOnce() -> String) {
        self.has_denied_write |= ["write", "delete", "link"].contains(&action);
        self.note(action, target, false, hint);
    }

    /// Tells the operator of each denial, with its hint.
    pub(crate) fn log_denials(&self, tool: &str) {
        for access in self.list.iter().filter(|access| !access.granted) {
            let action = &*text::one_line(&access.action);
            let target = &*text::one_line(&access.target);
            tracing::warn!(
                tool,
                action,
                denied = target,
                "{tool} was denied: {action} {target}\nhelp: {}",
                access.hint
            );
        }
    }

    fn note(&mut self, action: &str, target: &str, granted: bool, hint: impl FnOnce() -> String) {
        let action = text::cut(action, 32);
        let target = text::cut(target, 512);
        let mut alike = 0;
        for access in self.list.iter().filter(|access| access.granted == granted) {
            if access.action == action && access.target == target {
                return;
            }
            alike += 1;
        }
        if alike == limits::ACCESSES {
            self.omitted += 1;
            return;
        }
        self.list.push(Access { action: action.into(), target: target.into(), granted, hint: hint() });
    }
}

/// What a call consumed and touched.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub fuel: Option<u64>,
    pub peak_memory: Option<u64>,
    pub accesses: Accesses,
}
