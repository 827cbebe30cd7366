//! The audit log's hash chain.
//!
//! A line is `{"seq":N,…,"hash":"H"}`, where H is the SHA-256 of the previous line's H (in hex)
//! followed by this line up to `,"hash"`. The hash is of the text, so any tool can check it.

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::id;

const HASH_KEY: &str = ",\"hash\":\"";

/// A record's number and hash, which vouch for everything up to it. Written as `N:HASH`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub seq: u64,
    pub hash: String,
}

impl Default for Link {
    /// What the first record chains to.
    fn default() -> Self {
        Self { seq: 0, hash: "0".repeat(64) }
    }
}

impl Link {
    fn hash_after(&self, body: &[u8]) -> String {
        id::hex(&Sha256::new().chain_update(&self.hash).chain_update(body).finalize())
    }

    /// Writes a record, which is a JSON object with at least one key, as the next line.
    pub(super) fn append(&mut self, record: &str, lines: &mut Vec<u8>) {
        let start = lines.len();
        self.seq += 1;
        let _ = write!(lines, "{{\"seq\":{},", self.seq);
        lines.extend_from_slice(record.get(1..record.len().saturating_sub(1)).unwrap_or_default().as_bytes());
        self.hash = self.hash_after(&lines[start..]);
        self.line_end().iter().for_each(|part| lines.extend_from_slice(part.as_bytes()));
    }

    /// How this record's line ends.
    pub(super) fn line_end(&self) -> [&str; 3] {
        [HASH_KEY, &self.hash, "\"}\n"]
    }

    /// The number and hash that a line claims, and the text that the hash covers.
    pub(super) fn claimed(line: &str) -> Option<(Self, &str)> {
        let (body, hash) = line.strip_suffix("\"}")?.rsplit_once(HASH_KEY)?;
        let seq = body.strip_prefix("{\"seq\":")?.split(',').next()?.parse().ok()?;
        Some((Self { seq, hash: hash.into() }, body))
    }

    /// Moves on to the next line, or says how it breaks the chain.
    pub(super) fn follow(&mut self, line: &str) -> Result<(), String> {
        let expected = self.seq + 1;
        let (link, body) =
            Self::claimed(line).ok_or_else(|| format!("record {expected} was changed: it cannot be read"))?;
        if link.seq != expected {
            return Err(format!("record {expected} was removed or moved: record {} stands in its place", link.seq));
        }
        if link.hash != self.hash_after(body.as_bytes()) {
            return Err(format!("record {expected} was changed: its hash does not match"));
        }
        *self = link;
        Ok(())
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().split_once(':').filter(|(_, hash)| hash.len() == 64);
        parts
            .and_then(|(seq, hash)| Some(Self { seq: seq.parse().ok()?, hash: hash.to_ascii_lowercase() }))
            .ok_or("a head is NUMBER:HASH, as `toolcell audit head` prints it")
    }
}
