//! What must hold for what npm and pip say.

use super::installer::Source;
use super::{npm, pypi};

/// The input is read as an `.npmrc`, as pip's settings, and as pip's report.
pub(crate) fn settings_and_report(text: &str) {
    let registry = Source::of("https://registry.example/team/").unwrap();
    assert!(npm::authorization(text, &registry).is_none() || text.contains("//registry.example"));
    for source in pypi::indexes(text).into_iter().flat_map(|indexes| indexes.sources) {
        assert_eq!((source.url.username(), source.url.password()), ("", None));
    }
    if let Some(lock) = serde_json::from_str(text).ok().and_then(|report| pypi::lock_of(&report).ok()) {
        for line in str::from_utf8(&lock).unwrap().lines() {
            let [package, hash] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
            assert!(package.starts_with(char::is_alphanumeric) && hash.starts_with("--hash=sha256:"), "{line}");
        }
    }
}
