//! End to end, through the real binary and real components. One binary, so that it links once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, unreachable_pub)]

mod admission;
mod audit;
mod cache;
mod commands;
mod crashes;
mod examples;
mod files;
mod gate;
mod harness;
mod http;
mod keyvalue;
mod limits;
mod network;
mod policies;
mod processes;
mod request_ids;
mod schemas;
mod stdio;
mod tasks;
