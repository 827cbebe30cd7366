//! Asking a capability's source for something newer.

use anyhow::{Context as _, Result};

use super::package::{self, package_of};
use super::policy::read_accepted;
use super::{Admin, Progress, Source, source};
use crate::config::{PackageSpec, PolicyEdit};
use crate::model::id;
use crate::registry::{Reference, Registry};

pub(crate) enum Latest {
    /// As `add` takes it, and the digest that was seen, if that is known.
    Component {
        source: String,
        sha256: Option<String>,
    },
    Package(PackageSpec),
}

pub(crate) struct Outdated {
    pub current: String,
    pub latest: String,
    pub target: Latest,
}

pub(crate) enum Freshness {
    Current,
    Outdated(Outdated),
    /// Why there is nothing to ask.
    Unknown(&'static str),
}

/// The numbers of a version like `v1.2.3`, and what stands before them.
fn numbers(version: &str) -> Option<(&str, Vec<u64>)> {
    let (prefix, rest) = version.split_at(usize::from(version.starts_with('v')));
    Some((prefix, rest.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?))
}

/// The highest of the same form. So `1.2` follows `1.3`, but neither `2` nor `1.3-beta`.
fn highest_like<'a>(own: &'a str, others: &'a [String]) -> &'a str {
    let form = |tag| numbers(tag).map(|(prefix, numbers)| (prefix, numbers.len()));
    let alike = others.iter().map(String::as_str).filter(|tag| form(own).is_some() && form(tag) == form(own));
    alike.chain([own]).max_by_key(|tag| numbers(tag)).unwrap_or(own)
}

/// A registry's latest is older than a prerelease of the next.
fn is_newer(latest: &str, own: &str) -> bool {
    let release = |version: &str| {
        let digits = version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        numbers(digits.trim_end_matches('.')).map(|(_, numbers)| numbers)
    };
    latest != own && release(latest) >= release(own)
}

fn short(digest: &str) -> String {
    digest.trim_start_matches("sha256:").chars().take(12).collect()
}

async fn in_registry(own: Reference) -> Result<Freshness> {
    let Some(tag) = &own.tag else { return Ok(Freshness::Unknown("its source names a digest, and no tag to follow")) };
    let tags = if numbers(tag).is_some() { Registry::new(own.clone())?.tags().await? } else { Vec::new() };
    let followed = Reference { tag: Some(highest_like(tag, &tags).into()), digest: None, ..own.clone() };
    let (_, latest) = Registry::new(followed)?.resolve().await?;
    let name = |Reference { tag, digest, .. }: &Reference| match latest.tag == own.tag {
        true => short(digest.as_deref().unwrap_or("unpinned")),
        false => tag.clone().unwrap_or_default(),
    };
    Ok(if latest == own {
        Freshness::Current
    } else {
        let target = Latest::Component { source: latest.to_string(), sha256: None };
        Freshness::Outdated(Outdated { current: name(&own), latest: name(&latest), target })
    })
}

impl Admin {
    async fn latest_package(&self, own: PackageSpec, source: Option<&str>) -> Result<Freshness> {
        let latest = match source.and_then(|source| source.strip_prefix("mcp:")) {
            Some(name) => self.look_up(name).await?.version_of(&own)?,
            None => package::latest(&own).await?,
        };
        let [current, newest] = [&own, &latest].map(|spec| spec.version.clone().unwrap_or_default());
        Ok(match is_newer(&newest, &current) {
            true => Freshness::Outdated(Outdated { current, latest: newest, target: Latest::Package(latest) }),
            false => Freshness::Current,
        })
    }

    /// Nothing that it finds is run.
    pub(crate) async fn freshness(&self, name: &str, progress: &dyn Progress) -> Result<Freshness> {
        let policy = PolicyEdit::of(&read_accepted(&self.home, name)?)?;
        if let Some(package) = package_of(&policy)? {
            return self.latest_package(package.spec, policy.get("source")).await;
        }
        let origin = match policy.get("source") {
            _ if !policy.is_for_component() => return Ok(Freshness::Unknown("Toolcell did not install it")),
            None => return Ok(Freshness::Unknown("its policy has no `source`, which `toolcell add` writes")),
            Some(origin) if origin.starts_with("oci://") => return in_registry(origin.parse()?).await,
            Some(file) if source::is_file(file) => match policy.real_path(file) {
                path if path.exists() => path.into_os_string().into_string().ok().context("its path is not Unicode")?,
                _ => return Ok(Freshness::Unknown("its source is a file that is not here")),
            },
            Some(origin) => origin.into(),
        };
        let own = policy.pin();
        let own = own.or_else(|| std::fs::read(self.home.component(name)).ok().map(id::sha256)).unwrap_or_default();
        let latest = id::sha256(Source::fetch(&origin, None, None, progress).await?.wasm);
        Ok(if latest == own {
            Freshness::Current
        } else {
            let target = Latest::Component { source: origin, sha256: Some(latest.clone()) };
            Freshness::Outdated(Outdated { current: short(&own), latest: short(&latest), target })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_follows_only_higher_ones_of_its_form() {
        let tags = ["1.9.0", "1.10.0", "2.0.0-rc.1", "v3.0.0", "4", "latest", "sha256-00.sig"].map(String::from);
        assert_eq!(
            ["1.2.0", "5.0.0", "3", "latest"].map(|own| highest_like(own, &tags)),
            ["1.10.0", "5.0.0", "4", "latest"]
        );
        assert!(is_newer("1.10.0", "1.9.0") && is_newer("2.0.0", "2.0.0-rc.1") && is_newer("2.0", "2.0rc1"));
        assert!(!is_newer("1.9.0", "2.0.0-rc.1") && !is_newer("1.0.0", "1.0.0"));
    }
}
