//! What a capability asks its user for.

use serde::Serialize;
use serde_json::{Value, json};

/// Something that `toolcell add` shows, with its reason, and offers to grant. It grants nothing.
#[derive(Serialize)]
#[must_use]
pub struct Need(Value);

impl Need {
    /// A folder to read, which appears at the path `guest`.
    pub fn read(guest: &str, reason: &str) -> Self {
        Self(json!({"kind": "folder", "guest": guest, "reason": reason}))
    }

    /// A folder to read and write.
    pub fn write(guest: &str, reason: &str) -> Self {
        Self(json!({"kind": "folder", "guest": guest, "write": true, "reason": reason}))
    }

    /// GET and HEAD requests to a URL and those below it.
    pub fn url(url: &str, reason: &str) -> Self {
        Self(json!({"kind": "url", "url": url, "reason": reason}))
    }

    /// For a URL: these methods instead.
    pub fn methods(mut self, methods: &[&str]) -> Self {
        self.0["methods"] = methods.into();
        self
    }

    /// For a URL: a header that the host adds, such as `Bearer ${TOKEN}`. The tool never sees the secret.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.0["headers"][name] = value.into();
        self
    }

    /// A secret to read with `std::env::var`. A [`header`](Self::header) is safer where it will do.
    pub fn secret(name: &str, reason: &str) -> Self {
        Self(json!({"kind": "secret", "name": name, "reason": reason}))
    }

    /// A private `/tmp`, empty at the start of each call. It needs no grant, so nobody is asked.
    pub fn scratch() -> Self {
        Self(Value::Null)
    }

    pub(crate) fn is_scratch(&self) -> bool {
        self.0.is_null()
    }

    /// A key-value store.
    pub fn keyvalue(reason: &str) -> Self {
        Self(json!({"kind": "keyvalue", "reason": reason}))
    }
}
