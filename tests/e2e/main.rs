//! End to end, through the real binary and real components. One binary, so that it links once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, unreachable_pub)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "some tests need Linux"))]

mod admin;
mod authoring;
mod components;
mod doors;
mod gate;
mod harness;
mod layers;
mod store;
mod upstreams;
