//! What the commands for authors and operators work with: projects, their cases, checks on a home,
//! and the documents that describe it.

pub(crate) mod cases;
pub(crate) mod checks;
pub(crate) mod documents;
mod go;
mod openapi;
mod project;
pub(crate) mod scaffold;
pub(crate) mod toolchain;

pub(crate) use project::{Language, Project};
