//! What must hold for any JSON, URI template or secret.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Secrets, UriTemplate, json, limits};

/// A name, and a check that panics at an input which breaks it.
pub(crate) type Target = (&'static str, fn(&[u8]));

pub(crate) const TARGETS: &[Target] =
    &[("json", json), ("template", |bytes| on_text(bytes, template)), ("secrets", |bytes| on_text(bytes, secrets))];

pub(crate) fn on_text(bytes: &[u8], check: fn(&str)) {
    str::from_utf8(bytes).into_iter().for_each(check);
}

/// Whether a server that decodes the path, and takes a backslash for a slash, finds a `..` in it.
pub(crate) fn climbs(path: &str) -> bool {
    percent_decode_str(path).decode_utf8_lossy().split(['/', '\\']).any(|segment| segment == "..")
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn with_keys_reversed(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(with_keys_reversed).collect(),
        Value::Object(map) => map.iter().rev().map(|(key, member)| (key, with_keys_reversed(member))).collect(),
        scalar => scalar.clone(),
    }
}

/// The input is a caller's message.
fn json(bytes: &[u8]) {
    assert!(matches!(json::request_id_of(bytes), Value::Null | Value::String(_) | Value::Number(_)));
    let Ok(value) = json::parse_request(bytes) else { return };
    let (depth, text) = (depth(&value), json::to_text(&value));
    assert!(depth <= limits::JSON_DEPTH);
    // The input may nest deeper than its value, under a key that is given again.
    assert!(depth == 0 || json::too_deep(bytes, depth - 1) && json::too_deep(text.as_bytes(), depth - 1));
    assert!(!json::too_deep(text.as_bytes(), depth));

    let digest = json::digest(&value);
    assert_eq!(json::digest(&with_keys_reversed(&value)), digest);
    for text in [text, json::for_reading(&value)] {
        assert_eq!(json::digest(&json::parse(&text).unwrap()), digest);
    }
    let mut sorted = value;
    sorted.sort_all_objects();
    assert_eq!(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(sorted.to_string())), digest);
}

/// The input is a template and, on the next line, what follows its opening text in a URI.
fn template(text: &str) {
    let Some((written, rest)) = text.split_once('\n') else { return };
    let Ok(template) = UriTemplate::try_from(written.to_owned()) else { return };
    assert_eq!(template.closeness() < usize::MAX, template.has_variables());
    let mut parts = written.split('{');
    let uri = format!("{}{rest}", parts.next().unwrap());
    let Some(values) = template.values_in(&uri) else { return };
    assert!(template.has_variables() || uri == written);

    let parts: Vec<_> = parts.map(|part| part.split_once('}').unwrap()).collect();
    // Of two variables with one name, only the last has a value.
    if values.len() < parts.len() {
        return;
    }
    let mut filled = String::new();
    for (name, after) in parts {
        let value = values[name.trim_start_matches('+')].as_str().unwrap();
        assert!(!value.is_empty() && !climbs(value) && !value.contains(char::is_control));
        assert!(name.starts_with('+') || !value.contains(['/', '\\']));
        filled.extend([value, after]);
    }
    // The template's own escapes and `..` are its author's to answer for.
    if !written.contains('%') && !rest.contains('%') {
        assert_eq!(filled, rest);
    }
    if !written.contains('%') && !climbs(written) {
        assert!(!climbs(&uri), "{uri} climbs out of {written}");
    }
}

/// The input is two secrets and a text, each on a line.
fn secrets(text: &str) {
    let [one, other, text] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let mut secrets = Secrets::default();
    secrets.add(one);
    secrets.add(other);
    let shown = secrets.redact(text);
    assert!(shown.split("[secret]").all(|between| secrets.iter().all(|secret| !between.contains(secret))));
}
