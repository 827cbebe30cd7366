//! File operations that succeed only if the kernel can answer from memory. Only Linux has them.

pub(crate) use os::*;

#[cfg(target_os = "linux")]
mod os {
    use std::fs::File;
    use std::io::{self, IoSliceMut};
    use std::os::unix::fs::FileExt;

    use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
    use rustix::io::ReadWriteFlags;

    /// ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs, as statfs(2) numbers them. On others, even a
    /// cached file's status may have to come from a server.
    const LOCAL: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

    pub(crate) fn is_local(folder: impl std::os::fd::AsFd) -> bool {
        rustix::fs::fstatfs(folder).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
    }

    fn below(folder: &File, path: &str, flags: OFlags) -> Option<File> {
        let only = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV | ResolveFlags::CACHED;
        rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), only).ok().map(File::from)
    }

    /// What is at a path below a local folder, good only for its status. The path crosses no link or mount.
    pub(crate) fn find(folder: &File, path: &str) -> Option<File> {
        below(folder, path, OFlags::PATH)
    }

    /// As `find`, for reading a regular file, with its size. Merely opening another kind can have an effect.
    pub(crate) fn open(folder: &File, path: &str) -> Option<(File, u64)> {
        let size_if_regular = |file: &File| {
            let found = rustix::fs::fstat(file).ok()?;
            FileType::from_raw_mode(found.st_mode).is_file().then_some(found.st_size.cast_unsigned())
        };
        size_if_regular(&find(folder, path)?)?;
        let file = below(folder, path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        size_if_regular(&file).map(|size| (file, size))
    }

    pub(crate) fn open_folder(folder: &File, path: &str) -> Option<File> {
        below(folder, path, OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// Unless it `waits`, it fails rather than ask the disk.
    pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64, waits: bool) -> io::Result<usize> {
        // To preadv2(2), the offset -1 means the file's own position.
        if waits || i64::try_from(offset).is_err() {
            return file.read_at(buffer, offset);
        }
        Ok(rustix::io::preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::fs::File;
    use std::io;

    pub(crate) fn is_local(_: &File) -> bool {
        false
    }

    pub(crate) fn find(_: &File, _: &str) -> Option<File> {
        None
    }

    pub(crate) use find as open_folder;

    pub(crate) fn open(_: &File, _: &str) -> Option<(File, u64)> {
        None
    }

    pub(crate) fn read_at(_: &File, _: &mut [u8], _: u64, _: bool) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn only_a_regular_file_below_the_folder_and_on_its_file_system_opens() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("inner");
        fs::create_dir(&inner).unwrap();
        [inner.join("file"), outer.path().join("secret")].iter().for_each(|file| fs::write(file, "x").unwrap());
        std::os::unix::fs::symlink("file", inner.join("link")).unwrap();
        let folder = File::open(&inner).unwrap();
        rustix::fs::mkfifoat(&folder, "fifo", rustix::fs::Mode::RWXU).unwrap();
        // A lookup may be spoiled by a rename anywhere on the machine.
        assert!((0..100).any(|_| open(&folder, "file").is_some()));
        for path in ["../secret", outer.path().join("secret").to_str().unwrap(), "link", "fifo", ".", "", "file\0"] {
            assert!(open(&folder, path).is_none(), "{path}");
        }
        let root = File::open("/").unwrap();
        let processes = File::open("/proc").unwrap();
        assert!(find(&root, "proc").is_none() && !is_local(&processes));
    }
}
