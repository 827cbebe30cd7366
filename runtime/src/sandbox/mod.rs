//! Components in wasmtime: a fresh instance for every call, under limits, with only what is granted.

mod bindings;
mod cache;
mod call;
mod compiler;
mod component;
mod config;
mod convert;
mod engine;
mod exports;
mod extensions;
mod files;
mod guest;
mod hints;
mod keyvalue;
mod log_lines;
mod memory;
mod network;
mod plain;
mod printed;
mod schedule;
mod sections;

pub(crate) use call::{Invocation, Ran, Request};
pub(crate) use compiler::{COMPILE_COMMAND, compile_from_stdin};
pub(crate) use component::{Component, Sandbox, check_component, read_component};
pub(crate) use hints::CAPABILITY;
