//! Where a component comes from: a file, this binary, a registry or a web address.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use url::Url;

use crate::config::{Accepted, Document, Home, Settings, plain_digest, resolve};
use crate::model::id;
use crate::provider::component::{BUILT_IN, Component, Sandbox, check_component, read_component};
use crate::registry::{Reference, Registry, TrustedKeys};

pub(crate) struct Source {
    pub wasm: Vec<u8>,
    /// A capability's name, made from the file's.
    pub name: String,
    /// What to call it in a message. A registry's has its digest, and a URL has no query.
    pub path: PathBuf,
    /// As a policy's `source` has it. A URL with a password or a query has none, since that may be a secret.
    pub origin: Option<String>,
}

pub(super) fn is_file(source: &str) -> bool {
    !["builtin:", "oci://", "https://", "http://"].iter().any(|scheme| source.starts_with(scheme))
}

fn name_from(stem: &str) -> String {
    stem.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn name_of_file(path: &Path) -> String {
    let generic = path.file_stem().is_some_and(|stem| stem == "component");
    let stem = if generic { path.parent().and_then(Path::file_name) } else { path.file_stem() };
    name_from(&stem.unwrap_or_default().to_string_lossy())
}

/// Whoever waits for a download.
pub(crate) trait Progress: Sync {
    fn step(&self, what: std::fmt::Arguments<'_>);
    fn received(&self, bytes: usize, total: Option<u64>);
    /// What an installer has just printed. The next takes its place.
    fn status(&self, line: &str);
}

const UNSIGNED: &str = "cannot carry a signature, and `keys` under [trust] in toolcell.toml requires one";

/// What `[trust]` admits. With no keys, that is anything.
#[derive(Default)]
pub(super) struct Trusted {
    pub keys: Vec<PathBuf>,
    pub allow_files: bool,
}

impl Trusted {
    fn of(home: &Home) -> Result<Self> {
        let trust = Settings::read(home)?.trust;
        let keys = trust.key_files(home);
        let accepted = Accepted(home);
        let has_changed = |file: &&PathBuf| Document::read(file).is_ok_and(|key| !accepted.has_key(&key));
        if let Some(file) = keys.iter().find(has_changed).filter(|_| accepted.is_in_force()) {
            bail!("the trusted key {} has changed\nhelp: run `toolcell sync`, which asks about it", file.display());
        }
        Ok(Self { keys, allow_files: trust.allow_files })
    }

    pub(super) fn check_file(&self) -> Result<()> {
        ensure!(
            self.keys.is_empty() || self.allow_files,
            "a file {UNSIGNED}\nhelp: push and sign it, or set `allow_files = true` there"
        );
        Ok(())
    }
}

impl Source {
    /// A file, or a built-in component.
    pub(crate) fn read(source: &str) -> Result<Self> {
        if let Some(name) = source.strip_prefix("builtin:") {
            let Some((_, wasm)) = BUILT_IN.iter().find(|(known, _)| *known == name) else {
                bail!(
                    "there is no {source}; the built-in capabilities are builtin:{}",
                    BUILT_IN.map(|(name, _)| name).join(", builtin:")
                );
            };
            let origin = Some(source.to_owned());
            return Ok(Self { wasm: wasm.to_vec(), name: name.into(), path: source.into(), origin });
        }
        let path = std::path::absolute(source).with_context(|| format!("cannot read {source:?}"))?;
        let wasm = read_component(Path::new(source))?;
        let origin = resolve(&path).into_os_string().into_string().ok();
        Ok(Self { wasm, name: name_of_file(&path), path: source.into(), origin })
    }

    /// Any source. With `trusting`, only one that the home's `[trust]` admits.
    pub(crate) async fn fetch(
        source: &str,
        sha256: Option<&str>,
        trusting: Option<&Home>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let trust = trusting.map(Trusted::of).transpose()?.unwrap_or_default();
        let fetched = Self::fetch_trusted(source, &trust, progress).await?;
        let digest = id::sha256(&fetched.wasm);
        ensure!(
            sha256.is_none_or(|pin| plain_digest(pin) == digest),
            "the component is not the one that --sha256 pins: its digest is {digest}"
        );
        Ok(fetched)
    }

    pub(super) async fn fetch_trusted(source: &str, trust: &Trusted, progress: &dyn Progress) -> Result<Self> {
        if source.starts_with("oci://") {
            let keys = (!trust.keys.is_empty()).then(|| TrustedKeys::read(trust.keys.clone())).transpose()?;
            return Self::pull(source, keys, progress).await;
        }
        if source.starts_with("https://") || source.starts_with("http://") {
            ensure!(trust.keys.is_empty(), "a web address {UNSIGNED}\nhelp: add it from a registry, as oci://…");
            return Self::download(source, progress).await;
        }
        if is_file(source) {
            trust.check_file()?;
        }
        Self::read(source)
    }

    async fn pull(source: &str, keys: Option<TrustedKeys>, progress: &dyn Progress) -> Result<Self> {
        let registry = Registry::new(source.parse()?)?;
        let pulling = async {
            let (manifest, pinned) = registry.resolve().await?;
            if let Some((keys, digest)) = keys.zip(pinned.digest.as_ref()) {
                progress.step(format_args!("It is signed with {}.", keys.verify(&registry, digest).await?.display()));
            }
            progress.step(format_args!("Pulling {pinned}"));
            let wasm = registry.pull(manifest, &|bytes, total| progress.received(bytes, total)).await?;
            check_component(&wasm, "its layer")?;
            let name = pinned.repository.rsplit('/').next().unwrap_or_default().trim_end_matches(".wasm");
            let name = name_from(name);
            // `update` follows the tag, so one who names only a digest stays at it.
            let tag = pinned.tag.clone().or_else(|| (!source.contains('@')).then(|| "latest".into()));
            let path = pinned.to_string().into();
            anyhow::Ok(Self { wasm, name, path, origin: Some(Reference { tag, ..pinned }.to_string()) })
        };
        pulling.await.with_context(|| format!("cannot pull {source}"))
    }

    async fn download(source: &str, progress: &dyn Progress) -> Result<Self> {
        let url = Url::parse(source.trim()).context("the source is not a web address")?;
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        progress.step(format_args!("Downloading {shown}"));
        let wasm = crate::transfer::download(&url, &|bytes, total| progress.received(bytes, total))
            .await
            .with_context(|| format!("cannot download {shown}"))?;
        check_component(&wasm, &shown)?;
        let is_plain = url.query().is_none() && url.username().is_empty() && url.password().is_none();
        let origin = is_plain.then(|| shown.clone());
        Ok(Self { wasm, name: name_of_file(Path::new(url.path())), path: shown.into(), origin })
    }

    /// Compiles the component, and runs its `describe` with no grants.
    pub(crate) async fn describe(&self, sandbox: &Sandbox) -> Result<Arc<Component>> {
        sandbox
            .load(&self.path, &id::sha256(&self.wasm), &self.wasm)
            .await
            .with_context(|| format!("cannot load {}", self.path.display()))
    }
}
