//! Components in wasmtime: a fresh instance for every call, under limits, with only what is granted.

mod bindings;
mod builtin;
mod cache;
mod call;
mod compiler;
mod config;
mod convert;
mod engine;
mod exports;
mod extensions;
mod files;
mod guest;
mod keyvalue;
mod keyvalue_draft2;
mod load;
mod log_lines;
mod memory;
mod network;
mod plain;
mod printed;
mod sandbox;
mod schedule;
mod sections;

pub(crate) use builtin::{BUILT_IN, superseded};
pub(crate) use compiler::{COMPILE_COMMAND, compile_from_stdin};
pub(crate) use load::{load, offer};
pub(crate) use network::{HttpMock, HttpMocks};
pub(crate) use sandbox::{Component, Sandbox, check_component, read_component};
