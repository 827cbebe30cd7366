//! End to end, through the real binary and real components. One binary, so that it links once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, unreachable_pub)]

mod admission;
mod approvals;
mod audit;
mod authoring;
mod bridge;
mod cache;
mod clients;
mod commands;
mod consent;
mod console;
mod crashes;
mod doctor;
mod examples;
mod facade;
mod files;
mod gate;
mod harness;
mod http;
mod keyvalue;
mod languages;
mod lean;
mod library;
mod limits;
mod network;
mod pairing;
mod policies;
mod prices;
mod processes;
mod released;
mod reload;
mod request_ids;
mod schemas;
mod stdio;
mod tasks;
mod upstreams;
