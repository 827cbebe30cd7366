//! Files and folders through WASI itself. For each entry of a tree, libc would make several calls more.

use std::io;
use std::path::Path;

use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, DirectoryEntry, ErrorCode, OpenFlags, PathFlags};

/// Follows links.
pub(crate) fn open(path: &Path, kind: OpenFlags, flags: DescriptorFlags) -> io::Result<Descriptor> {
    let folders = get_directories();
    let below = folders.iter().filter_map(|(folder, name)| Some((folder, path.strip_prefix(name).ok()?.to_str()?)));
    let (folder, below) = below.min_by_key(|(_, below)| below.len()).ok_or(io::ErrorKind::PermissionDenied)?;
    folder.open_at(PathFlags::SYMLINK_FOLLOW, if below.is_empty() { "." } else { below }, kind, flags).map_err(error)
}

/// For reading. It follows no link.
pub(crate) fn open_in(folder: &Descriptor, name: &str, kind: OpenFlags) -> io::Result<Descriptor> {
    folder.open_at(PathFlags::empty(), name, kind, DescriptorFlags::READ).map_err(error)
}

fn error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::Access | ErrorCode::NotPermitted => io::ErrorKind::PermissionDenied.into(),
        ErrorCode::NoEntry => io::ErrorKind::NotFound.into(),
        code => io::Error::other(code),
    }
}

/// By name, with the number of those that cannot be named or looked at.
pub(crate) fn entries(folder: &Descriptor) -> io::Result<(Vec<DirectoryEntry>, usize)> {
    let listing = folder.read_directory().map_err(error)?;
    let mut entries = Vec::new();
    let mut unnamed = 0;
    while let Some(entry) = listing.read_directory_entry().transpose() {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(ErrorCode::IllegalByteSequence | ErrorCode::NoEntry) => unnamed += 1,
            Err(code) => return Err(error(code)),
        }
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok((entries, unnamed))
}

/// `None` if it has more than `limit` bytes, or cannot be read.
pub(crate) fn read(file: &Descriptor, limit: u64) -> Option<Vec<u8>> {
    let (mut contents, mut has_ended) = file.read(limit + 1, 0).ok()?;
    while !has_ended {
        let read = contents.len() as u64;
        let more;
        (more, has_ended) = file.read(limit.checked_sub(read)? + 1, read).ok()?;
        contents.extend(more);
    }
    (contents.len() as u64 <= limit).then_some(contents)
}
