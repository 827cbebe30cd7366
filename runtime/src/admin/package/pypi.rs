//! Installing from PyPI, into a virtual environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use serde_json::Value;

use super::installer::{Installed, Installer, Registries, Source, Step, ask_settings, locate};
use crate::config::PackageSpec;
use crate::platform;
use crate::provider::upstream::Installation;

const PYPI: &str = "https://pypi.org/simple";
/// Where PyPI keeps its files.
const PYPI_FILES: &str = "https://files.pythonhosted.org";
/// Where a virtual environment has its programs, and its Python.
const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
const PYTHON: &str = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
const REPORT: &str = "report.json";

/// `settings` is what `pip config list` prints.
pub(super) fn indexes(settings: &str) -> Result<Registries> {
    let setting = |key: &str| {
        let in_section = |section| settings.lines().find_map(|line| line.strip_prefix(&format!("{section}.{key}=")));
        [":env:", "install", "global"]
            .into_iter()
            .find_map(in_section)
            .map(|quoted| quoted.trim_matches(['\'', '"']).replace("\\n", " "))
    };
    let of_uv = || ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].into_iter().find_map(|name| std::env::var(name).ok());
    let first =
        setting("index-url").or_else(of_uv).filter(|address| !address.is_empty()).unwrap_or_else(|| PYPI.into());
    let further = setting("extra-index-url").unwrap_or_default();
    let mut sources = Vec::new();
    let mut options = Vec::new();
    for (option, address) in [("index-url", first.as_str())]
        .into_iter()
        .chain(further.split_whitespace().map(|address| ("extra-index-url", address)))
    {
        let source = Source::of(address)?;
        options.push(format!("--{option}={}", source.url));
        sources.push(source);
    }
    options.extend(
        setting("trusted-host").unwrap_or_default().split_whitespace().map(|host| format!("--trusted-host={host}")),
    );
    // A mirror may link to them too.
    sources.push(Source::of(PYPI_FILES)?);
    Ok(Registries { sources, options })
}

/// As PEP 503 compares names.
fn normalised(name: &str) -> String {
    name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Each file that pip would install, by its digest.
pub(super) fn lock_of(report: &Value) -> Result<Vec<u8>> {
    let line = |item: &Value| {
        let exact = format!(
            "pypi:{}@{}",
            normalised(item["metadata"]["name"].as_str()?),
            item["metadata"]["version"].as_str()?
        );
        let PackageSpec { name, version, .. } = PackageSpec::parse(&exact).ok()?;
        let digest = item["download_info"]["archive_info"]["hashes"]["sha256"]
            .as_str()
            .filter(|hex| hex::decode(hex).is_ok())?;
        Some(format!("{name}=={} --hash=sha256:{digest}\n", version?))
    };
    let lines: Option<Vec<_>> = report["install"].as_array().into_iter().flatten().map(line).collect();
    let mut lines = lines.context("pip names no SHA-256 digest for one of its files; that takes pip 23 or later")?;
    lines.sort();
    Ok(lines.concat().into())
}

/// The programs that a distribution has put in `bin`.
fn programs(installer: &Installer<'_>, name: &str) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let files = installer.open_files()?;
    let names_in = |folder: &Path| -> Vec<String> {
        files
            .read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect()
    };
    let python = names_in(Path::new("lib")).into_iter().find(|folder| folder.starts_with("python")).unwrap_or_default();
    // On Windows it has no folder for the version, and one `..` fewer leads out.
    let packages = Path::new("lib").join(python).join("site-packages");
    let is_its_own = |folder: &String| {
        folder
            .strip_suffix(".dist-info")
            .and_then(|stem| stem.rsplit_once('-'))
            .is_some_and(|(own, _)| normalised(own) == name)
    };
    let own = names_in(&packages).into_iter().find(is_its_own).context("pip did not install it")?;
    let record = String::from_utf8(installer.read(packages.join(own).join("RECORD"))?)?;
    let names = record
        .lines()
        .filter_map(|line| {
            line.strip_prefix("../../")?
                .trim_start_matches("../")
                .strip_prefix(PROGRAMS)?
                .strip_prefix('/')?
                .split(',')
                .next()
        })
        .filter(|name| !name.contains('/'));
    let command = |name: &str| {
        let program = Path::new(PROGRAMS).join(name);
        // A script's first line names the folder that it was installed in.
        let is_python = installer.read(&program).is_ok_and(|text| {
            let is_script =
                text.starts_with(b"#!") && memchr::memmem::find(&text[..text.len().min(4_096)], b"python").is_some();
            // On Windows it is a launcher with that line and an archive, which Python can run too.
            is_script || (cfg!(windows) && memchr::memmem::find(&text, b"__main__.py").is_some())
        });
        (
            name.trim_end_matches(".exe").to_owned(),
            is_python.then(|| PYTHON.into()).into_iter().chain([program]).collect(),
        )
    };
    Ok(names.map(command).collect())
}

pub(super) fn latest(spec: &PackageSpec) -> Result<String> {
    let question =
        ["-I", "-m", "pip", "index", "versions", spec.short_name(), "--retries=1", "--disable-pip-version-check"];
    let answer = ask_settings(&locate(platform::PYTHON)?, &question)?;
    // Its first line is "NAME (VERSION)".
    let version = answer.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
    Ok(version.context("pip names no version")?.0.into())
}

/// With a `lock`, it installs exactly that.
pub(super) async fn install(installer: &Installer<'_>, spec: &PackageSpec, lock: Option<Vec<u8>>) -> Result<Installed> {
    let python = dunce::canonicalize(locate(platform::PYTHON)?)?;
    installer.progress.step(format_args!("Installing {spec}"));
    let args = ["-I", "-m", "venv", "."].map(String::from).into();
    let making = installer.run(Step { runtime: &python, inside: None, args, registries: &Registries::default() }).await;
    making.context("cannot make a virtual environment, for which Debian and Ubuntu need python3-venv")?;
    // Nothing of a stranger's is in it yet.
    let registries = indexes(&ask_settings(&installer.files().join(PYTHON), &["-I", "-m", "pip", "config", "list"])?)?;
    let pip = async |words: &[&str]| {
        let start = [
            "-I",
            "-m",
            "pip",
            "install",
            "--no-input",
            "--disable-pip-version-check",
            "--retries=1",
            "--progress-bar=off",
        ];
        // Building from source runs the package's own code.
        let only_wheels = (!installer.options.scripts).then_some(&"--only-binary=:all:");
        let args = start.iter().chain(only_wheels).chain(words).map(|word| (*word).into()).collect();
        installer.run(Step { runtime: &python, inside: Some(PYTHON), args, registries: &registries }).await
    };
    let lock = match lock {
        Some(lock) => lock,
        None => {
            let wanted = format!(
                "{}{}",
                spec.name,
                spec.version.as_ref().map(|version| format!("=={version}")).unwrap_or_default()
            );
            let resolving = pip(&["--dry-run", "--ignore-installed", "--report", REPORT, &wanted]).await;
            let note = "\nnote: a package that has no wheel is built only with --install-scripts";
            resolving.map_err(|error| anyhow!("{error}{}", if installer.options.scripts { "" } else { note }))?;
            lock_of(&serde_json::from_slice(&installer.read(REPORT)?)?)?
        }
    };
    let lock_file = spec.registry.lock_file();
    installer.open_files()?.write(lock_file, &lock)?;
    pip(&["--require-hashes", "--no-deps", "--requirement", lock_file]).await?;
    let name = normalised(spec.short_name());
    let version =
        str::from_utf8(&lock)?.lines().find_map(|line| line.strip_prefix(&format!("{name}=="))?.split(' ').next());
    let exact = PackageSpec { version: Some(version.context("its lock file lacks it")?.into()), ..spec.clone() };
    let installation =
        Installation { package: exact.to_string(), programs: programs(installer, &name)?, runtime: python };
    Ok(Installed { spec: exact, lock, installation, skipped_scripts: Vec::new() })
}
