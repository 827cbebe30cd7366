//! `package`: a server from npm or PyPI.

use std::fmt;

use super::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Registry {
    Npm,
    Pypi,
}

impl Registry {
    /// The name of the lock file beside the policy.
    pub(crate) const fn lock_file(self) -> &'static str {
        match self {
            Self::Npm => "package-lock.json",
            Self::Pypi => "requirements.lock",
        }
    }
}

/// A package as someone names it. It is never a path, a URL or an installer's option.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PackageSpec {
    pub registry: Registry,
    /// With its scope or its extras.
    pub name: String,
    /// For npm, it may be a tag or a range.
    pub version: Option<String>,
}

impl PackageSpec {
    pub(crate) fn is_one(text: &str) -> bool {
        text.starts_with("npm:") || text.starts_with("pypi:")
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Diagnostic> {
        let is_word = |word: &str, more: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.len() <= 214
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c) || more.contains(c))
                && ![".tgz", ".tar", ".tar.gz", ".whl", ".zip"].iter().any(|archive| word.ends_with(archive))
        };
        let read = || {
            let (registry, rest) = text.trim().split_once(':')?;
            let split = rest.split_once("==").or_else(|| rest.rsplit_once('@').filter(|(name, _)| !name.is_empty()));
            let (name, version) = split.map_or((rest, None), |(name, version)| (name, Some(version)));
            let (registry, is_name) = match (registry, name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')))
            {
                ("npm", Some((scope, own))) => (Registry::Npm, is_word(scope, "") && is_word(own, "")),
                ("npm", None) => (Registry::Npm, is_word(name, "")),
                ("pypi", _) => (Registry::Pypi, is_word(name, "[,]")),
                _ => return None,
            };
            let is_version = version.is_none_or(|version| is_word(version.trim_start_matches(['^', '~']), "+!"));
            let version = version.filter(|version| *version != "latest").map(String::from);
            (is_name && is_version).then(|| Self { registry, name: name.into(), version })
        };
        read().ok_or_else(|| {
            Diagnostic::new(format!("{text:?} is not a package"))
                .help("write it like npm:@scope/name@1.2.3 or pypi:name@1.2.3")
        })
    }

    /// Its name without scope or extras.
    pub(crate) fn short_name(&self) -> &str {
        self.name.rsplit('/').next().and_then(|own| own.split('[').next()).unwrap_or_default()
    }
}

impl fmt::Display for PackageSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", if self.registry == Registry::Npm { "npm" } else { "pypi" }, self.name)?;
        self.version.iter().try_for_each(|version| write!(out, "@{version}"))
    }
}

/// A package as a policy pins it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Package {
    pub spec: PackageSpec,
    /// Which of its programs is the server.
    pub bin: Option<String>,
    pub lock_sha256: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_never_a_path_a_url_or_an_option() {
        for (text, shown) in [
            ("npm:@scope/name@1.2.3", "npm:@scope/name@1.2.3"),
            ("npm:@scope/name", "npm:@scope/name"),
            ("npm:name@latest", "npm:name"),
            ("pypi:name[cli]==1!2.0", "pypi:name[cli]@1!2.0"),
        ] {
            assert_eq!(PackageSpec::parse(text).unwrap().to_string(), shown);
        }
        for text in [
            "npm:",
            "npm:--global",
            "npm:user/repo",
            "npm:a@file:..",
            "npm:a@..",
            "npm:a.tgz",
            "pypi:-r",
            "pypi:a @ b",
            "gem:a",
        ] {
            assert!(PackageSpec::parse(text).is_err(), "{text}");
        }
    }
}
