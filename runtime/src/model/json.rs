//! JSON from outside: bounded parsing, and a canonical form for digests.

use std::io::{self, Write};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Code, Failure, limits};

/// serde_json parses the string under this key as JSON, and counts depth anew there.
const REPARSED: &str = "$serde_json::private::RawValue";

/// Whether a string, with its quotes, spells [`REPARSED`]. An escape takes six bytes at most.
fn is_reparsed(quoted: &[u8]) -> bool {
    matches!(quoted.get(1), Some(b'$' | b'\\'))
        && (REPARSED.len()..=6 * REPARSED.len() + 2).contains(&quoted.len())
        && serde_json::from_slice::<String>(quoted).is_ok_and(|key| key == REPARSED)
}

/// Whether the text nests more than `limit` deep, or could hide that. It need not be valid JSON.
pub(crate) fn too_deep(text: &[u8], limit: usize) -> bool {
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'[' | b'{' if depth == limit => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => {
                let Some(end) = end_of_string(text, at) else { return false };
                at = end;
                if is_reparsed(&text[start..at]) && text[at..].trim_ascii_start().starts_with(b":") {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}

/// Where the text goes on after the string whose first character is at `at`.
fn end_of_string(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)? + 1;
        if text[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

/// Parses text that a guest or a file supplied. The error completes the sentence "it is …".
pub(crate) fn parse(text: &str) -> Result<Value, String> {
    if too_deep(text.as_bytes(), limits::JSON_DEPTH) {
        return Err(format!("nested more than {} deep", limits::JSON_DEPTH));
    }
    serde_json::from_str(text).map_err(|error| format!("not valid JSON ({error})"))
}

/// Parses a caller's message.
pub(crate) fn parse_request(text: &[u8]) -> Result<Value, Failure> {
    if too_deep(text, limits::JSON_DEPTH) {
        let message = format!("the message is nested more than {} deep. Flatten it.", limits::JSON_DEPTH);
        return Err(Failure::new(Code::TooLarge, message));
    }
    serde_json::from_slice(without_bom(text)).map_err(|error| {
        Failure::new(
            Code::InvalidInput,
            format!("the message is not valid JSON: {error}. Correct it and send it again."),
        )
    })
}

/// The id of a request that cannot be parsed, if it is among its first or its last members, so
/// that the client that waits for it gets the refusal. Otherwise null.
pub(crate) fn request_id_of(text: &[u8]) -> Value {
    let end = |part: &[u8]| String::from_utf8_lossy(part).into_owned();
    let (start, end) = (end(&text[..text.len().min(256)]), end(&text[text.len().saturating_sub(256)..]));
    let before_nesting = start.trim_start().strip_prefix('{').and_then(|start| start.split(['{', '[']).next());
    let after_nesting = end.trim_end().strip_suffix('}').and_then(|end| end.rsplit(['}', ']']).next());
    let id_in = |members: &str| {
        let value = members.split_once("\"id\"")?.1.trim_start().strip_prefix(':')?;
        serde_json::from_str::<Value>(value.split([',', '}']).next()?)
            .ok()
            .filter(|id| id.is_string() || id.is_number())
    };
    before_nesting.and_then(id_in).or_else(|| after_nesting.and_then(id_in)).unwrap_or_default()
}

/// The refusal of a message past the size limit.
pub(crate) fn too_large(limit: usize) -> Failure {
    let limit = super::text::size(limit as u64);
    Failure::new(
        Code::TooLarge,
        format!("the message is larger than {limit}. Send less, or raise `message` under [limits] in toolcell.toml."),
    )
}

/// Writes the value with keys sorted by code point, no spaces, and Unicode kept.
fn write_canonical(value: &Value, out: &mut impl Write) -> io::Result<()> {
    match value {
        Value::Array(items) => {
            out.write_all(b"[")?;
            for (index, item) in items.iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                write_canonical(item, out)?;
            }
            out.write_all(b"]")
        }
        Value::Object(map) => {
            let mut members: Vec<_> = map.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            out.write_all(b"{")?;
            for (index, (key, member)) in members.into_iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                serde_json::to_writer(&mut *out, key)?;
                out.write_all(b":")?;
                write_canonical(member, out)?;
            }
            out.write_all(b"}")
        }
        scalar => Ok(serde_json::to_writer(out, scalar)?),
    }
}

/// SHA-256 of the canonical form, in hex.
pub(crate) fn digest(value: &Value) -> String {
    struct Hashing(Sha256);
    impl Write for Hashing {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut hashing = Hashing(Sha256::new());
    let _ = write_canonical(value, &mut hashing);
    super::id::hex(&hashing.0.finalize())
}

/// Compact JSON of a value whose serialisation cannot fail: no map with keys other than strings.
pub(crate) fn to_text(value: &impl serde::Serialize) -> String {
    // Room for an audit record, which every call writes.
    let mut text = Vec::with_capacity(512);
    serde_json::to_writer(&mut text, value)
        .ok()
        .and_then(|()| String::from_utf8(text).ok())
        .unwrap_or_else(|| "null".into())
}

/// The value as text for a person, since a browser would round a large number. Indenting would
/// multiply the size of a large and deep value, so that stays compact.
pub(crate) fn for_reading(value: &Value) -> String {
    let compact = value.to_string();
    if compact.len() > 4 * limits::KIB && too_deep(compact.as_bytes(), 3) { compact } else { format!("{value:#}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn canonical_form_sorts_keys_and_keeps_unicode() {
        let found = digest(&json!({"z": [1, {"b": null, "a": 1.5}], "größe": "m²\n"}));
        assert_eq!(found, crate::model::id::sha256(r#"{"größe":"m²\n","z":[1,{"a":1.5,"b":null}]}"#));
    }

    #[test]
    fn nesting_cannot_hide_in_a_string_that_serde_would_parse_again() {
        for key in [REPARSED, r"\u0024serde_json::private::Raw\u0056alue"] {
            assert!(parse(&format!(r#"[{{"{key}" : "[[1]]"}}]"#)).is_err(), "{key}");
            assert_eq!(parse(&format!(r#"["{key}"]"#)), Ok(json!([REPARSED])));
        }
    }

    #[test]
    fn depth_ignores_brackets_in_strings() {
        assert!(!too_deep(br#"[["[[[\"[[[\\"], []]"#, 2));
        assert!(too_deep(br#"["\\", [[]]]"#, 2));
        assert!(!too_deep(br#"["\"#, 2));
    }
}
