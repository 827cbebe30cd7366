//! The ways in. They translate, and decide nothing.

pub(crate) mod cli;
#[cfg(any(test, fuzzing))]
mod fuzz;
pub(crate) mod http;
pub(crate) mod library;
mod mcp;
pub mod testing;
