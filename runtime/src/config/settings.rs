//! `toolcell.toml`: the server's settings, with their defaults.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::units::{List, Network, Size, Time};
use super::{Accepted, Diagnostic, Document, Home, OAuth};

const fn count(n: u32) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(n - 1)
}

const fn seconds(n: u64) -> Time {
    Time(Duration::from_secs(n))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub http: Http,
    pub mcp: Mcp,
    pub limits: Totals,
    pub sandbox: Sandbox,
    pub audit: Audit,
    pub store: Store,
    pub trust: Trust,
    pub registry: Registries,
    pub oauth: Option<OAuth>,
    pub telemetry: Telemetry,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Telemetry {
    /// A collector's OTLP/HTTP address. Without one, no span is made.
    pub otlp_endpoint: Option<String>,
    pub otlp_headers: std::collections::BTreeMap<String, String>,
    pub service_name: Option<String>,
    /// Whether `/metrics` needs no token.
    pub public_metrics: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Registries {
    /// Where `add mcp:NAME` looks, if not in the official MCP registry.
    pub mcp: Option<String>,
}

/// What `add` accepts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Trust {
    /// Files of cosign's public keys. With any, a component must be signed by one.
    keys: List<String>,
    /// Whether a local file, which cannot be signed, is accepted all the same.
    pub allow_files: bool,
}

impl Trust {
    pub(crate) fn key_files(&self, home: &Home) -> Vec<std::path::PathBuf> {
        self.keys.0.iter().map(|key| home.file(key)).collect()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Http {
    pub host: String,
    pub port: u16,
    /// The address that clients use, when a proxy stands in between. Its host is allowed.
    public_url: Option<Spanned<String>>,
    /// Host headers to accept besides loopback names. Any other could be DNS rebinding.
    pub allowed_hosts: List<String>,
    /// Web pages that may call. By default none may.
    pub allowed_origins: List<String>,
    pub discovery_auth: bool,
    /// PEM files. With both, the server speaks only TLS.
    tls_cert: Option<String>,
    tls_key: Option<String>,
    /// Those whose `X-Forwarded-For` is believed.
    pub trusted_proxies: List<Network>,
    pub connections_per_address: Option<NonZeroU32>,
    /// How long a peer may take over a handshake, a request's headers or its body, stay idle, or not read.
    pub idle_timeout: Time,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8750,
            public_url: None,
            allowed_hosts: List::default(),
            allowed_origins: List::default(),
            discovery_auth: false,
            tls_cert: None,
            tls_key: None,
            trusted_proxies: List::default(),
            connections_per_address: None,
            idle_timeout: seconds(30),
        }
    }
}

impl Http {
    /// The certificate and its key.
    pub(crate) fn tls_files(&self, home: &Home) -> Option<[std::path::PathBuf; 2]> {
        Some([self.tls_cert.as_ref()?, self.tls_key.as_ref()?].map(|file| home.file(file)))
    }

    pub(crate) fn public_url(&self) -> Option<url::Url> {
        web_url(self.public_url.as_ref()?.get_ref())
    }
}

fn web_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mcp {
    /// Shown to the model when a client connects.
    pub instructions: Option<String>,
    /// Some clients read only the first page, so it is large.
    pub page_size: NonZeroU32,
    /// Lists schemas as their authors wrote them, for clients that read all of JSON Schema.
    pub raw_schemas: bool,
    /// Serves handshake-era clients without sessions, so that any node can answer any request.
    pub stateless: bool,
    pub sessions: NonZeroU32,
    /// The longest that a finished task is kept.
    pub task_ttl: Time,
}

impl Default for Mcp {
    fn default() -> Self {
        Self {
            instructions: None,
            page_size: count(500),
            raw_schemas: false,
            stateless: false,
            sessions: count(1_000),
            task_ttl: seconds(24 * 3600),
        }
    }
}

/// The policies' defaults, and the server's totals.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Totals {
    pub fuel: NonZeroU64,
    pub memory: Size,
    pub timeout: Time,
    pub output: Size,
    pub concurrency: NonZeroU32,
    pub job_fuel: NonZeroU64,
    pub job_timeout: Time,
    /// Calls that run at once, in all capabilities. It sizes the instance pool.
    pub total_concurrency: NonZeroU32,
    /// The memory of all guests together. Without it, half of what this process may use.
    pub total_memory: Option<Size>,
    /// Calls that wait for a free slot, and for how long.
    pub queue: u32,
    pub queue_timeout: Time,
    /// One request, on any door.
    pub message: Size,
    /// How long calls in flight may go on when the server stops.
    pub grace: Time,
    /// How long a call waits for a person.
    pub approval_timeout: Time,
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            fuel: NonZeroU64::MIN.saturating_add(10_000_000_000 - 1),
            memory: Size(128 << 20),
            timeout: seconds(30),
            output: Size(4 << 20),
            concurrency: count(64),
            job_fuel: NonZeroU64::MIN.saturating_add(1_000_000_000_000 - 1),
            job_timeout: seconds(15 * 60),
            total_concurrency: count(128),
            total_memory: None,
            queue: 256,
            queue_timeout: seconds(5),
            message: Size(16 << 20),
            grace: seconds(3),
            approval_timeout: seconds(30 * 60),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    /// Resets only the pages that a call wrote to, where Linux (6.7 and later) can name them.
    pub pagemap_scan: bool,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { pagemap_scan: true }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    /// Records older than this are pruned. By default none is.
    pub retention: Option<Time>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Store {
    /// Writes stop when the disk has less room than this, so that the store never meets a full one.
    pub reserve: Size,
    /// A PostgreSQL database, in the place of the embedded store.
    pub url: Option<String>,
    /// To that database, from each process.
    pub connections: NonZeroU32,
}

impl Default for Store {
    fn default() -> Self {
        Self { reserve: Size(16 << 20), url: None, connections: count(16) }
    }
}

impl Settings {
    /// The settings that are in force. A home without the file has the defaults.
    pub(crate) fn read(home: &Home) -> Result<Self, Diagnostic> {
        Self::parse(&Accepted(home).settings_in_force()?)
    }

    pub(crate) fn parse(document: &Document) -> Result<Self, Diagnostic> {
        let settings: Self = document.parse()?;
        let wrong = |message: String, help: &str| Diagnostic::new(message).help(help).in_file(&document.path);
        if let Some(url) = settings.http.public_url.as_ref().filter(|url| web_url(url.get_ref()).is_none()) {
            let found =
                Diagnostic::new("public_url is not a web address").help("write it like \"https://tools.example.com\"");
            return Err(document.at(url.span(), found));
        }
        if let Some(origin) = settings.http.allowed_origins.0.iter().find(|origin| web_url(origin).is_none()) {
            return Err(wrong(
                format!("{origin:?} in allowed_origins is not an origin"),
                "write it like \"https://app.example.com\"",
            ));
        }
        let is_host = |host: &&String| host.parse::<http::uri::Authority>().is_ok() && !host.contains('*');
        if let Some(host) = settings.http.allowed_hosts.0.iter().find(|host| !is_host(host)) {
            return Err(wrong(
                format!("{host:?} in allowed_hosts is not a host"),
                "write it like \"tools.example.com\"",
            ));
        }
        if settings.http.tls_cert.is_some() != settings.http.tls_key.is_some() {
            return Err(wrong("TLS needs both `tls_cert` and `tls_key`".into(), "set both under [http], or neither"));
        }
        if let Some(Err((problem, help))) =
            settings.oauth.as_ref().map(|oauth| oauth.check(settings.http.public_url.is_some()))
        {
            return Err(wrong(problem.into(), help));
        }
        if settings.limits.total_concurrency.get() > 4_096 {
            return Err(wrong(
                "total_concurrency is above 4096".into(),
                "each call reserves address space, so lower it",
            ));
        }
        Ok(settings)
    }
}
