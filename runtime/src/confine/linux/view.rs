//! Which of the host's files a process sees: the system, its program, its home and its grants.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::plan::{Access, Mount};
use crate::confine::program::is_runtime;
use crate::confine::{Confiner, Job, Tier};
use crate::grants::{Cover, covers_in};
use crate::model::limits;

/// Where a link is, and what it leads to.
type Link = (PathBuf, PathBuf);

/// Programs and libraries. Of `/etc` only what they need, since the rest tells about the machine.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /snap /sys/devices/system/cpu \
    /home/linuxbrew/.linuxbrew/Cellar /home/linuxbrew/.linuxbrew/opt /home/linuxbrew/.linuxbrew/lib \
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/os-release /etc/debian_version /etc/mime.types \
    /etc/protocols /etc/services /etc/fonts /etc/locale.alias /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf \
    /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies";
/// Runtimes that keep files of theirs in a folder of `/etc` that starts like this.
const RUNTIME_SETTINGS: [&str; 3] = ["python3", "java", "perl"];
/// Without a root of its own, a process needs these of the machine's.
const SHARED: &str = "/etc/passwd /etc/group /proc/cpuinfo /proc/meminfo /proc/stat /proc/uptime /proc/loadavg \
    /proc/version /proc/filesystems /proc/sys/vm/overcommit_memory";
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Where distributions keep their certificate authorities.
const BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

pub(super) struct View {
    tier: Tier,
    mounts: Vec<Mount>,
    links: BTreeMap<PathBuf, PathBuf>,
}

fn entries_starting(folder: &Path, starts: &[&str]) -> Vec<PathBuf> {
    let is_wanted =
        |entry: &fs::DirEntry| starts.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start));
    fs::read_dir(folder).into_iter().flatten().flatten().filter(is_wanted).map(|entry| entry.path()).collect()
}

/// Resolves a path, and keeps the links on the way. `None` if it does not exist.
fn follow(path: &Path, links: &mut Vec<Link>, links_left: &mut usize) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if fs::symlink_metadata(&real).ok()?.is_symlink() {
            *links_left = links_left.checked_sub(1)?;
            let target = follow(&real.parent()?.join(fs::read_link(&real).ok()?), links, links_left)?;
            links.push((std::mem::replace(&mut real, target.clone()), target));
        }
    }
    Some(real)
}

/// Whether a link that the process can write leads out of its folders. A virtual environment's does, to its runtime.
fn may_be_planted(links: &[Link], real: &Path, job: &Job) -> bool {
    let folders = || job.folders.iter().chain([&job.home]);
    let is_writable = |(link, _): &Link| folders().any(|folder| folder.write && link.starts_with(&folder.host));
    let is_program = || fs::metadata(real).is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    links.iter().any(is_writable)
        && !folders().any(|folder| real.starts_with(&folder.host))
        && !(is_runtime(real) && is_program())
}

impl View {
    pub(super) fn of(tier: Tier, job: &Job) -> Self {
        let mut view = Self { tier, mounts: Vec::new(), links: BTreeMap::new() };
        for folder in job.folders.iter().chain([&job.home]) {
            view.add(&folder.host, &folder.guest, if folder.write { Access::Write } else { Access::Read });
        }
        let shared = SHARED.split_whitespace().filter(|_| tier == Tier::Landlock);
        let system = SYSTEM.split_whitespace().chain(shared).map(PathBuf::from);
        let settings = entries_starting(Path::new("/etc"), &RUNTIME_SETTINGS);
        for path in system.chain(settings).chain(job.program.parts.iter().cloned()) {
            let mut links = Vec::new();
            let Some(real) = follow(&path, &mut links, &mut { limits::LINKS_IN_PATH }) else { continue };
            if may_be_planted(&links, &real, job) {
                tracing::warn!("{} is hidden from a server, which could have made the link to it", real.display());
                continue;
            }
            view.links.extend(links);
            if !view.shows(&real) {
                view.add(&real, &real, Access::Read);
            }
        }
        for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
            view.add(device, device, Access::Device);
        }
        view
    }

    pub(super) fn add(&mut self, host: &Path, guest: &Path, access: Access) {
        self.mounts.push(Mount { host: host.into(), guest: guest.into(), access, covers: Vec::new() });
    }

    /// Whether a real path of the host's is there under the same name.
    pub(super) fn shows(&self, real: &Path) -> bool {
        self.mounts.iter().any(|mount| mount.host == mount.guest && real.starts_with(&mount.host))
    }

    /// Writes the authorities that the process is to trust, and returns where it sees them.
    pub(super) fn add_trust(&mut self, authority: &str, scratch: &Path, job: &Job) -> Result<PathBuf> {
        let bundles: Vec<_> = BUNDLES.iter().filter_map(|bundle| fs::canonicalize(bundle).ok()).collect();
        // TLS over a raw socket ends at the real server.
        let for_sockets = bundles.first().filter(|_| !job.grants.granted.sockets.is_empty());
        let file = scratch.join("authorities.pem");
        fs::write(&file, [for_sockets.map(fs::read).transpose()?.unwrap_or_default(), authority.into()].join(&b'\n'))?;
        let place = self.tier.place(&file, "/etc/toolcell-authorities.pem");
        if self.tier == Tier::Namespaces {
            // Some clients name a bundle, and so ignore the variables.
            let mut named: Vec<_> = bundles.into_iter().filter(|bundle| self.shows(bundle)).collect();
            named.extend(self.mounts.iter().filter(|mount| mount.access == Access::Read).flat_map(certifi_bundles));
            named.iter().for_each(|bundle| self.add(&file, bundle, Access::Read));
        }
        self.add(&file, &place, Access::Read);
        Ok(place)
    }

    /// The mounts with their covers, and the links that no mount holds.
    pub(super) fn finish(mut self, confiner: &Confiner, job: &Job) -> Result<(Vec<Mount>, Vec<Link>)> {
        for shared in job.folders.iter().filter_map(|folder| folder.among_others.as_ref()) {
            if let Some(holder) = self.mounts.iter().find(|mount| shared.starts_with(&mount.host)) {
                bail!(
                    "every caller's folder in {} could be read through {}\nhelp: keep the two apart",
                    shared.display(),
                    holder.host.display()
                );
            }
        }
        let mut covers: BTreeMap<PathBuf, Cover> =
            confiner.own_folders().into_iter().filter(|own| own.exists()).map(|own| (own, Cover::Hidden)).collect();
        for folder in job.folders.iter().filter(|_| self.tier == Tier::Namespaces) {
            let Some(guards) = &folder.guards else { continue };
            let found =
                covers_in(&folder.host, guards).with_context(|| format!("cannot guard {}", folder.host.display()))?;
            for (path, cover) in found {
                covers.entry(folder.host.join(path)).and_modify(|known| *known = cover.max(*known)).or_insert(cover);
            }
        }
        // A hidden path is hidden in every mount that holds it, the program's too.
        for mount in &mut self.mounts {
            let mut hidden: Option<&Path> = None;
            for (path, cover) in &covers {
                let Ok(below) = path.strip_prefix(&mount.host) else { continue };
                let is_needed = *cover == Cover::Hidden || mount.access == Access::Write;
                if is_needed && *path != mount.host && !hidden.is_some_and(|folder| path.starts_with(folder)) {
                    let why = "which every confined process reads\nhelp: move it with TOOLCELL_HOME or TOOLCELL_CACHE";
                    ensure!(
                        self.tier == Tier::Namespaces,
                        "{} lies in {}, {why}",
                        path.display(),
                        mount.host.display()
                    );
                    mount.covers.push((below.into(), *cover));
                    hidden = Some(path.as_path()).filter(|_| *cover == Cover::Hidden);
                }
            }
        }
        self.mounts.sort_by(|one, other| one.guest.cmp(&other.guest));
        let is_mounted = |path: &Path| {
            self.mounts.iter().any(|mount| path.starts_with(&mount.guest) || mount.guest.starts_with(path))
        };
        let links = self.links.into_iter().filter(|(link, _)| !is_mounted(link)).collect();
        Ok((self.mounts, links))
    }
}

/// Where the process sees the bundles of Python's `certifi` in a mount.
fn certifi_bundles(mount: &Mount) -> Vec<PathBuf> {
    let library = if mount.host.ends_with("lib") { mount.host.clone() } else { mount.host.join("lib") };
    let bundles = entries_starting(&library, &["python3"])
        .into_iter()
        .map(|python| python.join("site-packages/certifi/cacert.pem"));
    let real = bundles.filter(|bundle| fs::canonicalize(bundle).is_ok_and(|real| real == *bundle));
    real.filter_map(|bundle| Some(mount.guest.join(bundle.strip_prefix(&mount.host).ok()?))).collect()
}
