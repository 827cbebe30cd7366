//! The kernel's notices of changes in folders. Only Linux has them here.

pub(crate) use os::Notices;

/// Names a folder that is watched.
pub(crate) type Watch = i32;

#[cfg(target_os = "linux")]
mod os {
    use std::collections::BTreeSet;
    use std::ffi::{OsStr, OsString};
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd as _, OwnedFd};
    use std::os::unix::ffi::OsStrExt as _;

    use cap_std::fs::Dir;
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::Watch;
    use crate::platform::cached;

    /// Past this many at once, looking at everything is as quick.
    const MOST: usize = 50_000;

    pub(crate) struct Notices(OwnedFd);

    impl Notices {
        pub(crate) fn new() -> io::Result<Self> {
            Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
        }

        /// Fails on a file system that other machines may change unnoticed.
        pub(crate) fn watch(&self, folder: &Dir) -> io::Result<Watch> {
            if !cached::is_local(folder) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MODIFY | WatchFlags::MOVE;
            let path = format!("/proc/self/fd/{}", folder.as_raw_fd());
            Ok(inotify::add_watch(&self.0, path, changes | WatchFlags::EXCL_UNLINK)?)
        }

        pub(crate) fn unwatch(&self, watch: Watch) {
            // The kernel has dropped that of a folder that is gone.
            let _ = inotify::remove_watch(&self.0, watch);
        }

        /// Each name that has changed since the last time, with its folder. Fails if some were lost.
        pub(crate) fn take(&self) -> io::Result<BTreeSet<(Watch, OsString)>> {
            let mut buffer = [MaybeUninit::uninit(); 8_192];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let mut changed = BTreeSet::new();
            for _ in 0..MOST {
                let notice = match reader.next() {
                    Err(Errno::AGAIN) => return Ok(changed),
                    notice => notice?,
                };
                if notice.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                    break;
                }
                changed.extend(notice.file_name().map(|name| (notice.wd(), OsStr::from_bytes(name.to_bytes()).into())));
            }
            Err(io::Error::other("some changes were not noticed"))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::collections::BTreeSet;
    use std::ffi::OsString;
    use std::io;

    use super::Watch;

    pub(crate) enum Notices {}

    impl Notices {
        pub(crate) fn new() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn watch(&self, _: &cap_std::fs::Dir) -> io::Result<Watch> {
            match *self {}
        }

        pub(crate) fn unwatch(&self, _: Watch) {}

        pub(crate) fn take(&self) -> io::Result<BTreeSet<(Watch, OsString)>> {
            match *self {}
        }
    }
}
