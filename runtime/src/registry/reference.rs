//! `oci://registry/repository[:tag][@sha256:…]`

use std::fmt;
use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use url::Url;

use crate::config::is_loopback;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

/// Whether a digest is of the one kind that is checked, and so also safe in a URL.
pub(super) fn is_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").unwrap_or_default();
    hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl FromStr for Reference {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const HELP: &str = "help: write it like oci://registry.example.com/team/tool:1.0";
        let parts = text.trim().strip_prefix("oci://").and_then(|rest| rest.split_once('/'));
        let (host, path) = parts.with_context(|| format!("the reference names no registry and repository\n{HELP}"))?;
        let (path, digest) =
            path.split_once('@').map_or((path, None), |(path, digest)| (path, Some(digest.to_ascii_lowercase())));
        let (repository, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag.to_owned())));
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        ensure!(!host.contains('@'), "a reference cannot hold a password\nhelp: store it with `docker login`");
        ensure!(host.parse::<http::uri::Authority>().is_ok(), "the registry is not a host's name\n{HELP}");
        ensure!(
            repository.split('/').all(is_word)
                && repository == repository.to_ascii_lowercase()
                && tag.as_deref().is_none_or(is_word),
            "a repository has lower-case letters, digits and `._-/`, and a tag also capitals\n{HELP}"
        );
        ensure!(digest.as_deref().is_none_or(is_digest), "a digest is sha256: and 64 hex digits");
        Ok(Self { host: host.to_ascii_lowercase(), repository: repository.into(), tag, digest })
    }
}

impl Reference {
    /// What to ask the registry for. A digest outranks a tag.
    pub(super) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    /// Where the repository's routes start. As in Docker, only a registry on loopback goes without TLS.
    pub(super) fn base(&self) -> Result<Url> {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { &self.host };
        let url = |scheme: &str| Url::parse(&format!("{scheme}://{host}/v2/{}/", self.repository));
        Ok(url(if url("https")?.host_str().is_some_and(is_loopback) { "http" } else { "https" })?)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_and_no_part_can_change_the_route() {
        let base = |text: &str| text.parse::<Reference>().and_then(|reference| reference.base()).map(String::from).ok();
        assert_eq!(base("oci://localhost:5000/a/b:V1").unwrap(), "http://localhost:5000/v2/a/b/");
        assert_eq!(base("oci://localhost.shop.test/a").unwrap(), "https://localhost.shop.test/v2/a/");
        for wrong in [
            "oci://a",
            "oci://h/../a",
            "oci://h/A",
            "oci://h/a:b/c",
            "oci://h/a?x",
            "oci://u:p@h/a",
            "oci://h/a@sha256:1",
        ] {
            assert_eq!(base(wrong), None, "{wrong}");
        }
    }
}
