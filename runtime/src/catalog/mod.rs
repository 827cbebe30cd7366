//! The home's capabilities as an immutable snapshot, swapped whole when they change, and what each caller sees of it.

mod instructions;
mod listing;
mod load;
mod names;
mod pages;
mod resources;
mod serve;
mod snapshot;
mod view;
mod visible;
mod watch;
pub(crate) mod words;

pub(crate) use listing::listing;
pub(crate) use load::Loader;
pub(crate) use names::served_name;
pub(crate) use pages::PageSession;
pub(crate) use serve::serve;
pub(crate) use snapshot::{Capability, Served, Snapshot, State};
pub(crate) use view::{Hidden, Roots, View, why_hidden, why_refused};
pub(crate) use visible::Catalog;
pub(crate) use watch::{Scope, Snapshots};
