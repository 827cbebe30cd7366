//! A root of the process's own, with only the plan's mounts in it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _, symlink};
use std::path::Path;

use anyhow::{Context as _, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, openat2};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use super::covers::{Covers, HIDDEN_FILE, HIDDEN_FOLDER};
use crate::confine::linux::plan::{Access, Mount, Plan};
use crate::confine::linux::sys::restrict_mount;

const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// A detached copy of the mounts at a path.
pub(super) fn copy(source: &OwnedFd, access: Access) -> io::Result<OwnedFd> {
    use OpenTreeFlags as Tree;
    let tree = mount::open_tree(
        source,
        "",
        Tree::OPEN_TREE_CLONE | Tree::OPEN_TREE_CLOEXEC | Tree::AT_RECURSIVE | Tree::AT_EMPTY_PATH,
    )?;
    let flags = match access {
        Access::Read => MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV,
        Access::Write => MOUNT_ATTR_NODEV,
        Access::Device => MOUNT_ATTR_RDONLY,
    };
    restrict_mount(tree.as_fd(), flags | MOUNT_ATTR_NOSUID, true).map(|()| tree)
}

/// The plan's paths have no links, unless one was put there since.
pub(super) fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub(super) fn attach(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let both_open = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", target, "", both_open)?)
}

pub(super) fn is_folder(fd: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode).is_dir())
}

fn mount_memory(place: &str, options: &str) -> io::Result<()> {
    fs::create_dir_all(place)?;
    Ok(mount::mount("tmpfs", place, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, &*CString::new(options)?)?)
}

/// Leaves the machine's root for an empty one.
fn pivot() -> io::Result<()> {
    // Any folder will do, since every source is open already.
    mount_memory("/sys", "mode=0755").and_then(|()| std::env::set_current_dir("/sys"))?;
    fs::create_dir("proc")?;
    // Read-only, since root needs no capability to write the kernel's settings.
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::RDONLY;
    mount::mount("proc", "proc", "proc", flags, None)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

fn furnish(plan: &Plan) -> io::Result<()> {
    let temporary = format!("mode=1777,size={}", plan.memory);
    ["/tmp", "/dev/shm"].into_iter().try_for_each(|place| mount_memory(place, &temporary))?;
    fs::DirBuilder::new().mode(0o000).create(HIDDEN_FOLDER)?;
    File::options().write(true).create_new(true).mode(0o000).open(HIDDEN_FILE)?;
    fs::create_dir("/etc")?;
    plan.settings.iter().try_for_each(|(name, text)| fs::write(Path::new("/etc").join(name), text))?;
    DEVICE_LINKS.into_iter().try_for_each(|(link, target)| symlink(target, link))?;
    for (link, target) in plan.links.iter().filter(|(link, _)| !link.exists()) {
        link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(target, link))?;
    }
    Ok(())
}

fn place(mount: &Mount, tree: &OwnedFd) -> Result<()> {
    if is_folder(tree)? {
        fs::create_dir_all(&mount.guest)?;
    } else if !mount.guest.exists() {
        mount.guest.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&mount.guest))?;
    }
    Ok(attach(tree, &open_path(&fs::canonicalize(&mount.guest)?)?)?)
}

pub(super) fn build(plan: &Plan) -> Result<Covers> {
    let failed = |mount: &Mount| format!("cannot mount {} at {}", mount.host.display(), mount.guest.display());
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot mount")?;
    let copy_of = |mount: &Mount| {
        open_path(&mount.host).and_then(|source| copy(&source, mount.access)).with_context(|| failed(mount))
    };
    let trees = plan.mounts.iter().map(copy_of).collect::<Result<Vec<_>>>()?;
    pivot().and_then(|()| furnish(plan)).context("cannot make its root")?;
    let mut covers = Covers::default();
    for (mount, tree) in plan.mounts.iter().zip(trees) {
        place(mount, &tree).and_then(|()| covers.add(tree, &mount.covers)).with_context(|| failed(mount))?;
    }
    if plan.mount_of(&plan.cwd).is_none() {
        fs::create_dir_all(&plan.cwd)?;
    }
    restrict_mount(open_path(Path::new("/"))?.as_fd(), MOUNT_ATTR_RDONLY, false)?;
    Ok(covers)
}
