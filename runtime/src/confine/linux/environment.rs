//! The variables and settings that a confined process starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::view::View;
use crate::confine::{Job, Tier};

pub(super) const HOST_NAME: &str = "sandbox";
const INHERITED: [&str; 4] = ["LANG", "LC_ALL", "TERM", "TZ"];
/// Each names a file of certificate authorities to some clients.
const TRUST_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "npm_config_cafile",
];

fn user() -> String {
    whoami::username().unwrap_or_else(|_| "user".into())
}

pub(super) fn of(
    tier: Tier,
    job: &Job,
    view: &View,
    temporary: &Path,
    trust: Option<&Path>,
) -> Vec<(OsString, OsString)> {
    let mut all: BTreeMap<&str, OsString> =
        INHERITED.iter().filter_map(|name| Some((*name, env::var_os(name)?))).collect();
    all.extend([
        ("HOME", job.home.guest.clone().into()),
        ("TMPDIR", temporary.into()),
        ("USER", user().into()),
        ("LOGNAME", user().into()),
        // Where that file can be seen but not read, git would give up.
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
        // Otherwise npm takes over a minute to find that it has no network.
        ("npm_config_fetch_retries", "0".into()),
    ]);
    if tier == Tier::Landlock {
        // glibc then asks over TCP, and so reaches Toolcell's resolver, for the name as it is.
        all.extend([("RES_OPTIONS", "use-vc".into()), ("LOCALDOMAIN", ".".into())]);
    }
    all.extend(trust.into_iter().flat_map(|file| TRUST_VARIABLES.map(|name| (name, file.into()))));
    all.extend(job.env.iter().map(|(name, value)| (name.as_str(), value.into())));
    let inherited = || {
        env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/usr/bin", "/bin"].map(PathBuf::from))
            .collect()
    };
    let folders: Vec<PathBuf> =
        all.remove("PATH").map_or_else(inherited, |written| env::split_paths(&written).collect());
    let visible = folders
        .into_iter()
        .filter(|folder| folder.is_absolute() && fs::canonicalize(folder).is_ok_and(|real| view.shows(&real)));
    all.insert("PATH", env::join_paths(job.program.bins.iter().cloned().chain(visible)).unwrap_or_default());
    all.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// The files of `/etc` that are made up, by their names.
pub(super) fn settings(home: &Path) -> Vec<(String, String)> {
    let user = user();
    let uid = rustix::process::geteuid().as_raw();
    let gid = rustix::process::getegid().as_raw();
    let files = [
        ("passwd", format!("{user}:x:{uid}:{gid}::{}:/bin/sh\n", home.display())),
        ("group", format!("{user}:x:{gid}:\n")),
        ("hosts", format!("127.0.0.1 localhost {HOST_NAME}\n")),
        ("resolv.conf", "nameserver 127.0.0.1\n".into()),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ];
    files.map(|(name, text)| (name.into(), text)).into()
}
