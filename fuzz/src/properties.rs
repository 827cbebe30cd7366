//! What must hold for URL rules, units, JSON and URI templates.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::Value;
use url::Url;

use crate::config::units::{Network, Rate, parse_duration, parse_size};
use crate::config::url_rule::UrlRule;
use crate::model::{UriTemplate, json, limits};

/// Whether a server that decodes the path, and takes a backslash for a slash, finds a `..` in it.
fn climbs(path: &str) -> bool {
    percent_decode_str(path).decode_utf8_lossy().split(['/', '\\']).any(|segment| segment == "..")
}

/// The input is a rule and, on the next line, a URL, which may be relative to the rule.
pub fn url_rule(text: &str) {
    let Some((written, url)) = text.split_once('\n') else { return };
    let Ok(rule) = UrlRule::parse(written) else { return };
    let granted = Url::parse(written.trim()).unwrap();
    let Some(url) = granted.join(url).ok().filter(|url| rule.covers(url)) else { return };
    assert_eq!((url.scheme(), url.port_or_known_default()), (granted.scheme(), granted.port_or_known_default()));
    assert_eq!((url.username(), url.password()), ("", None));

    let labels = |url: &Url| {
        let host = url.host_str().unwrap();
        host.strip_suffix('.').unwrap_or(host).split('.').map(String::from).collect::<Vec<_>>()
    };
    let (hosts, host) = (labels(&granted), labels(&url));
    if hosts[0] == "*" {
        assert!(host.len() >= hosts.len() && host.ends_with(&hosts[1..]), "{url} is not below {granted}");
    } else {
        assert_eq!(host, hosts);
    }

    let prefix = granted.path().trim_end_matches('*');
    let prefix = prefix.strip_suffix('/').unwrap_or(prefix);
    let rest = url.path().strip_prefix(prefix).unwrap();
    assert!(rest.is_empty() || rest.starts_with('/'), "{url} only starts like {granted}");
    assert!(prefix.is_empty() || !climbs(rest), "{url} climbs out of {granted}");
}

/// The input is read as a size, a duration, a rate and a range of addresses.
pub fn units(text: &str) {
    if let Ok(size) = parse_size(text) {
        assert!(size < 1 << 60 && !text.contains('-'));
        assert_eq!(parse_size(&format!("{size} B")).map(|again| again.abs_diff(size) <= size >> 52), Ok(true));
    }
    if let Ok(duration) = parse_duration(text) {
        assert!(!duration.is_zero() && std::time::Instant::now().checked_add(duration).is_some());
        assert_eq!(parse_duration(&humantime::format_duration(duration).to_string()), Ok(duration));
    }
    let rate = |text: &str| Rate::deserialize(StrDeserializer::<Error>::new(text));
    if let Ok(parsed) = rate(text) {
        assert!(parsed.calls > 0 && !parsed.period.is_zero());
        assert_eq!(rate(&parsed.to_string().replace(" in ", "/")), Ok(parsed));
    }
    if let Ok(Network(range)) = Network::try_from(text.to_owned()) {
        assert_eq!(Network::try_from(range.to_string()).unwrap().0, range);
    }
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
pub fn json(bytes: &[u8]) {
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
pub fn template(text: &str) {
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
