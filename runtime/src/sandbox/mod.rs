//! Components in wasmtime: a fresh instance for every call, under limits, with only what is granted.

mod bindings;
mod cache;
mod call;
mod compiler;
mod component;
mod convert;
mod engine;
mod files;
mod guest;
mod hints;
mod keyvalue;
mod memory;
mod network;
mod printed;
mod schedule;

pub(crate) use call::{Invocation, Ran};
pub(crate) use compiler::{COMPILE_COMMAND, compile_from_stdin};
pub(crate) use component::{Component, Sandbox, read_component};
pub(crate) use hints::CAPABILITY;
