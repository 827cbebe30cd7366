//! Installing from npm.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::installer::{Installed, Installer, Registries, Source, Step, ask_settings, locate};
use crate::config::{PackageSpec, Variables};
use crate::model::Secrets;
use crate::provider::upstream::Installation;

/// The credential that the user's `.npmrc` has for a registry, which npm itself never prints.
pub(super) fn authorization(npmrc: &str, source: &Source) -> Option<String> {
    let address = format!("{}/", source.url.as_str().split_once(':')?.1.trim_end_matches('/'));
    let credential = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let (prefix, kind) = key.trim().rsplit_once(':')?;
        // One that names no host would fit every registry.
        let prefix = Some(prefix.trim_end_matches('/'))
            .filter(|prefix| !prefix.is_empty() && address.starts_with(&format!("{prefix}/")))?;
        let scheme = [("_authToken", "Bearer"), ("_auth", "Basic")].into_iter().find(|(known, _)| *known == kind)?.1;
        let value = Variables::of_environment().expand(value.trim().trim_matches('"'), &mut Secrets::default()).ok()?;
        Some((prefix.len(), format!("{scheme} {value}")))
    };
    npmrc.lines().filter_map(credential).max().map(|(_, header)| header)
}

fn registries(npm: &Path) -> Result<Registries> {
    let settings: BTreeMap<String, Value> = serde_json::from_str(&ask_settings(npm, &["config", "list", "--json"])?)?;
    let npmrc = settings
        .get("userconfig")
        .and_then(Value::as_str)
        .and_then(|file| fs::read_to_string(file).ok())
        .unwrap_or_default();
    let mut sources = Vec::new();
    let mut options = Vec::new();
    for (key, address) in
        settings.iter().filter(|(key, _)| *key == "registry" || (key.starts_with('@') && key.ends_with(":registry")))
    {
        let source = Source::of(address.as_str().unwrap_or_default())?;
        options.push(format!("--{key}={}", source.url));
        sources
            .push(Source { authorization: authorization(&npmrc, &source).or(source.authorization), url: source.url });
    }
    Ok(Registries { sources, options })
}

pub(super) fn latest(spec: &PackageSpec) -> Result<String> {
    let latest = format!("{}@latest", spec.name);
    let question =
        ["view", &latest, "version", "--json=false", "--prefer-online", "--fetch-retries=1", "--fetch-timeout=30000"];
    Ok(ask_settings(&locate("npm")?, &question)?.trim().into())
}

/// With a `lock`, it installs exactly that.
pub(super) async fn install(installer: &Installer<'_>, spec: &PackageSpec, lock: Option<Vec<u8>>) -> Result<Installed> {
    let npm = locate("npm")?;
    let registries = registries(&npm)?;
    let run = async |words: &[&str], registries: &Registries| {
        let always = [
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
            "--omit-lockfile-registry-resolved",
            "--loglevel=http",
            "--fetch-retries=1",
        ];
        let args = words.iter().chain(&always).map(|word| (*word).into()).collect();
        installer.run(Step { runtime: &npm, inside: None, args, registries }).await
    };
    installer.progress.step(format_args!("Installing {spec}"));
    let manifest = installer.files().join("package.json");
    let lock_file = spec.registry.lock_file();
    if let Some(lock) = &lock {
        fs::write(manifest, json!({"name": "server", "dependencies": {&spec.name: spec.version}}).to_string())?;
        fs::write(installer.files().join(lock_file), lock)?;
        run(&["ci", "--ignore-scripts"], &registries).await?;
    } else {
        fs::write(manifest, json!({"name": "server"}).to_string())?;
        let wanted = format!("{}@{}", spec.name, spec.version.as_deref().unwrap_or("latest"));
        run(&["install", "--ignore-scripts", "--save-exact", &wanted], &registries).await?;
    }
    let lock = lock.map_or_else(|| installer.read(lock_file), Ok)?;
    let locked: Value = serde_json::from_slice(&lock)?;
    let packages =
        locked["packages"].as_object().context("its lock file lists no packages; that takes npm 7 or later")?;
    let with_scripts = packages.iter().filter(|(_, package)| package["hasInstallScript"] == true);
    let mut with_scripts: Vec<String> =
        with_scripts.filter_map(|(path, _)| Some(path.rsplit_once("node_modules/")?.1.into())).collect();
    if installer.options.scripts && !with_scripts.is_empty() {
        installer.progress.step(format_args!("Running the install scripts of {}", with_scripts.join(", ")));
        run(&["rebuild", "--foreground-scripts"], &Registries::default()).await?;
        with_scripts.clear();
    }
    let own = &locked["packages"][format!("node_modules/{}", spec.name)];
    let exact = PackageSpec::parse(&format!("npm:{}@{}", spec.name, own["version"].as_str().unwrap_or_default()))?;
    let bins = own["bin"].as_object().into_iter().flat_map(|bins| bins.keys()).filter(|bin| !bin.contains(['/', '\\']));
    let file =
        |bin: &str| Path::new("node_modules/.bin").join(if cfg!(windows) { format!("{bin}.cmd") } else { bin.into() });
    let programs = bins.map(|bin| (bin.clone(), vec![file(bin)])).collect();
    let installation = Installation { package: exact.to_string(), runtime: locate("node")?, programs };
    Ok(Installed { spec: exact, lock, installation, skipped_scripts: with_scripts })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_its_own_registry() {
        let npmrc = "//r.test/:_authToken=all\r\n//r.test/team/:_auth = \"dGVhbQ==\"\n;//other.test/:_authToken=old\n//r.te:_authToken=short";
        let header = |address| authorization(npmrc, &Source::of(address).unwrap());
        assert_eq!(header("https://r.test").as_deref(), Some("Bearer all"));
        assert_eq!(header("https://r.test/team").as_deref(), Some("Basic dGVhbQ=="));
        assert_eq!([header("https://other.test"), header("https://r.test.evil.test")], [None, None]);
    }
}
