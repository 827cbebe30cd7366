//! The files grant. wasmtime-wasi keeps a path inside its folder; this adds what it leaves open:
//! quotas, guarded paths, an account of what was touched, no links made or moved, and no special files.

mod descriptors;
mod drafts;
mod filesystem;
mod guarded;
mod links;
mod listing;
mod mounts;
mod overlaid;
mod quota;
mod reader;
mod scratch;
mod shortcuts;
mod view;

pub(super) use descriptors::OutOfDescriptors;
pub(super) use filesystem::replace_in;
pub(super) use mounts::Files;
pub(super) use quota::Folders;
pub(super) use scratch::remove_stale;
