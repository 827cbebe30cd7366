//! Running a package manager, confined to a new folder and to the registry.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use cap_std::fs::Dir;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, BufReader};
use url::Url;

use crate::admin::{Progress, Trial};
use crate::config::{Grants, Home, NetworkGrant, PackageSpec};
use crate::confine::{self, Folder, Job, Pipes, Tier};
use crate::grants::CallGrants;
use crate::lines::{Line, read_line};
use crate::model::{Kind, limits, text};
use crate::provider::upstream::{Installation, PACKAGE_PLACE, Running};

/// Lines of a failed step's output that are shown.
const LAST_LINES: usize = 15;

#[derive(Clone, Default)]
pub(crate) struct InstallOptions {
    /// Whether packages may run their own code as they are installed.
    pub scripts: bool,
    /// Further addresses that it may download from.
    pub download_from: Vec<String>,
    pub unconfined: bool,
}

pub(super) struct Installed {
    /// With the exact version.
    pub spec: PackageSpec,
    pub lock: Vec<u8>,
    pub installation: Installation,
    pub skipped_scripts: Vec<String>,
}

/// Where packages are downloaded from. The host adds the credential, so the package manager never has it.
pub(super) struct Source {
    pub url: Url,
    pub authorization: Option<String>,
}

impl Source {
    /// Moves a user and password out of the address.
    pub(super) fn of(address: &str) -> Result<Self> {
        let mut url = Url::parse(address.trim()).context("the registry that is set is not a web address")?;
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic = format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()));
        let _ = (url.set_username(""), url.set_password(None));
        Ok(Self { url, authorization: Some(basic).filter(|_| login != ":") })
    }
}

#[derive(Default)]
pub(super) struct Registries {
    pub sources: Vec<Source>,
    /// The package manager's options that name them.
    pub options: Vec<String>,
}

/// One run of a program.
pub(super) struct Step<'a> {
    /// What the program needs to be seen. It is the program too, unless `inside` names one among the new files.
    pub runtime: &'a Path,
    pub inside: Option<&'a str>,
    pub args: Vec<String>,
    pub registries: &'a Registries,
}

pub(super) struct Installer<'a> {
    name: &'a str,
    trial: &'a Trial,
    /// `None` if that was asked for, or this machine confines nothing.
    tier: Option<Tier>,
    pub options: &'a InstallOptions,
    pub progress: &'a dyn Progress,
    staged: tempfile::TempDir,
    /// The package manager's home, with its cache.
    scratch: tempfile::TempDir,
}

/// A package manager, as the user's own shell would find it.
pub(super) fn locate(program: &str) -> Result<PathBuf> {
    let found = confine::locate(Path::new(program), &std::env::var_os("PATH").unwrap_or_default(), Path::new("/"));
    found.ok().with_context(|| format!("that takes `{program}`, which is not on PATH\nhelp: install it"))
}

/// What a package manager says of the user's settings. It runs as the user would run it, outside any project.
pub(super) fn ask_settings(program: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).current_dir("/").stdin(Stdio::null()).output()?;
    // Its own words may quote the registry's password.
    ensure!(output.status.success(), "`{} {}` failed\nhelp: run it to see why", program.display(), args.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}

impl<'a> Installer<'a> {
    pub(super) async fn new(
        home: &Home,
        name: &'a str,
        trial: &'a Trial,
        options: &'a InstallOptions,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let tier = if options.unconfined { None } else { trial.confiner.tier().await.ok() };
        let must_ask = tier.is_none() && options.scripts && !options.unconfined;
        ensure!(
            !must_ask,
            "this machine cannot confine install scripts\nhelp: pass --unconfined to give them all of your access"
        );
        home.prepare_state().and_then(|()| fs::create_dir_all(home.packages(name)))?;
        let packages = dunce::canonicalize(home.packages(name))?;
        let staged = tempfile::tempdir_in(&packages)?;
        fs::create_dir(Installation::files_in(staged.path()))?;
        Ok(Self { name, trial, tier, options, progress, staged, scratch: tempfile::tempdir_in(packages)? })
    }

    pub(super) fn staged(&self) -> &Path {
        self.staged.path()
    }

    pub(super) fn files(&self) -> PathBuf {
        Installation::files_in(self.staged())
    }

    /// The new files, which may hold links to anywhere.
    pub(super) fn open_files(&self) -> Result<Dir> {
        Ok(Dir::open_ambient_dir(self.files(), cap_std::ambient_authority())?)
    }

    pub(super) fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        let files = self.open_files()?;
        ensure!(files.metadata(path).is_ok_and(|found| found.is_file()), "{} was not written", path.display());
        let mut bytes = Vec::new();
        files.open(path)?.take(limits::LOCK_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= limits::LOCK_BYTES,
            "{} is larger than {}",
            path.display(),
            text::size(limits::LOCK_BYTES as u64)
        );
        Ok(bytes)
    }

    fn grants(&self, sources: &[Source]) -> Result<Arc<CallGrants>> {
        let mut granted = Grants::default();
        // A registry's files may lie anywhere on its origin.
        let of_sources = sources.iter().map(|source| {
            NetworkGrant::for_download(&source.url.origin().ascii_serialization(), source.authorization.as_deref())
        });
        for grant in
            of_sources.chain(self.options.download_from.iter().map(|url| NetworkGrant::for_download(url, None)))
        {
            granted.network.push(grant?.into());
        }
        Ok(CallGrants::new(self.name.into(), Arc::default(), granted.into(), Kind::Query).into())
    }

    async fn start(&self, step: Step<'_>, grants: Arc<CallGrants>) -> Result<(Running, Pipes)> {
        let Step { runtime, inside, mut args, registries } = step;
        let Some(tier) = self.tier else {
            let mut command = Command::new(inside.map_or(runtime.into(), |path| self.files().join(path)));
            command.args(args).current_dir(self.files());
            // It finds the user's registries and credentials by itself.
            let unicode = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
            return Running::unconfined(command, &std::env::vars_os().filter_map(unicode).collect::<Vec<_>>());
        };
        args.extend(registries.options.iter().cloned());
        let writable = |host: PathBuf, place| Folder::plain(host.clone(), tier.place(&host, place), true);
        let files = writable(self.files(), PACKAGE_PLACE);
        let confiner = &self.trial.confiner;
        let mut program =
            confiner.find_program(runtime, &[], &std::env::var_os("PATH").unwrap_or_default(), Path::new("/"), &[])?;
        program.path = inside.map_or(program.path, |path| files.guest.join(path));
        let job = Job {
            program,
            args,
            env: Vec::new(),
            cwd: files.guest.clone(),
            home: writable(self.scratch.path().into(), "/home/sandbox"),
            folders: vec![files],
            grants,
            memory: limits::INSTALL_MEMORY,
            trace_files: false,
        };
        confiner.start(job).await.map(|(process, pipes)| (Running::Confined(process), pipes))
    }

    async fn keep_last_lines(&self, output: impl AsyncRead + Unpin, last: &Mutex<VecDeque<String>>) {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while let Ok(Line::Whole | Line::TooLong) = read_line(&mut output, &mut line, limits::KIB).await {
            let words = text::one_line(String::from_utf8_lossy(&line).trim()).into_owned();
            self.progress.status(&words);
            let mut last = last.lock();
            last.push_back(words);
            if last.len() > LAST_LINES {
                last.pop_front();
            }
        }
    }

    pub(super) async fn run(&self, step: Step<'_>) -> Result<()> {
        let grants = self.grants(&step.registries.sources)?;
        let (mut running, (input, output, errors)) = self.start(step, grants.clone()).await?;
        drop(input);
        let last = Mutex::default();
        let reading = futures::future::join(self.keep_last_lines(output, &last), self.keep_last_lines(errors, &last));
        let is_late = tokio::time::timeout(limits::INSTALL_TIME, reading).await.is_err();
        self.progress.status("");
        if running.end().await.is_some_and(|status| status.success()) && !is_late {
            return Ok(());
        }
        let why = if is_late {
            format!("it took more than {} s", limits::INSTALL_TIME.as_secs())
        } else {
            "it failed".into()
        };
        let printed: String = last.into_inner().iter().map(|line| format!("\n| {line}")).collect();
        let denied: Vec<_> = grants
            .take_accesses()
            .list
            .into_iter()
            .filter(|access| !access.granted)
            .map(|access| access.target)
            .collect();
        if denied.is_empty() {
            bail!("{why}:{printed}");
        }
        bail!(
            "{why}:{printed}\nhelp: it was not allowed to reach {}; --download-from URL allows an address",
            text::one_line(&denied.join(", "))
        )
    }
}
