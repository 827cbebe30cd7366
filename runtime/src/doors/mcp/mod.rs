//! The MCP doors, on rmcp, for the handshake era (through 2025-11-25) and for 2026-07-28.

mod bridge;
mod calls;
mod changes;
mod elicit;
mod handler;
mod host_tools;
mod incoming;
mod lean;
mod outbox;
mod questions;
mod resources;
mod roots;
mod sessions;
mod stdio;
mod streamable;
mod tasks;
pub(crate) mod wire;

pub(crate) use bridge::bridge;
pub(crate) use stdio::{serve_lines, standard_streams};
pub(crate) use streamable::Streamable;
