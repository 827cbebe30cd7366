//! What must hold for anything that a user writes in a policy or the settings.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use url::Url;

use super::units::parse_size;
use super::{
    Document, Grant, Home, Network, PackageSpec, Policy, PolicyContext, PolicyEdit, Rate, Settings, UrlRule,
    parse_duration, widening,
};
use crate::model::fuzz::{Target, climbs, on_text};

pub(crate) const TARGETS: &[Target] = &[
    ("url_rule", |bytes| on_text(bytes, url_rule)),
    ("units", |bytes| on_text(bytes, units)),
    ("package", |bytes| on_text(bytes, package)),
    ("policy", policy),
    ("settings", settings),
];

/// It does not exist.
static HOME: LazyLock<Home> = LazyLock::new(|| {
    let folder = std::env::temp_dir().join(crate::model::id::unique());
    Home { root: folder.join("home"), cache: folder.join("cache"), uses_environment: false }
});

fn document(bytes: &[u8]) -> Option<Document> {
    Some(Document { path: HOME.policy("fuzzed"), text: Document::decode(bytes).ok()? })
}

pub(crate) fn resolved(bytes: &[u8]) -> Option<Policy> {
    static CONTEXT: LazyLock<PolicyContext> = LazyLock::new(|| PolicyContext::of(&HOME).unwrap());
    Policy::resolve(document(bytes)?, &CONTEXT).ok()
}

/// The input is a rule and, on the next line, a URL, which may be relative to the rule.
fn url_rule(text: &str) {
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
fn units(text: &str) {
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

fn package(text: &str) {
    let Ok(spec) = PackageSpec::parse(text) else { return };
    for word in spec.version.iter().chain([&spec.name]) {
        assert!(!word.starts_with(['-', '.', '/']) && !word.contains([':', ' ', '\n', '\\']), "{word:?}");
    }
    assert_eq!(PackageSpec::parse(&spec.to_string()), Ok(spec));
}

fn policy(bytes: &[u8]) {
    let is_valid = resolved(bytes).is_some();
    let Some(document) = document(bytes) else { return };
    let Ok(mut edit) = PolicyEdit::of(&document) else { return };
    let Ok(before) = document.text.parse::<toml::Table>() else { return };
    let table = |edit: &PolicyEdit| edit.text().parse::<toml::Table>().unwrap();
    assert!(widening::in_policy(Some(before.clone()), table(&edit)).is_empty(), "saving it widens it");

    let address = "fuzzed.example:1";
    if !is_valid || !edit.is_enabled() || edit.find("sockets", "address", address).is_some() {
        return;
    }
    let grant = Grant::Socket { address: address.into() };
    edit.grant(&grant);
    assert!(!widening::in_policy(Some(before.clone()), table(&edit)).is_empty(), "a new grant passes unaccepted");
    assert!(edit.revoke_like(&grant));
    assert!(widening::in_policy(Some(before), table(&edit)).is_empty(), "it is not taken back");
    while let Some(id) = edit.grant_ids().pop() {
        assert!(edit.revoke(&id));
    }
    let grants = resolved(edit.text().as_bytes()).map(|policy| policy.grants).unwrap_or_default();
    assert!(grants.network.is_empty() && grants.sockets.is_empty() && grants.keyvalue.is_none());
}

fn settings(bytes: &[u8]) {
    let Some(document) = document(bytes).filter(|document| Settings::parse(document).is_ok()) else { return };
    let table: toml::Table = document.text.parse().unwrap();
    assert!(widening::in_settings(table.clone(), table.clone()).is_empty());
    widening::in_settings(toml::Table::new(), table).iter().for_each(|line| assert!(!line.to_string().contains('\n')));
}
