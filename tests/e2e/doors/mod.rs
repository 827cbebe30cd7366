//! The ways in: stdio, HTTP, the console and the library.

mod bridge;
mod console;
mod console_address;
mod facade;
mod http;
mod lean;
mod library;
mod pairing;
mod resources;
mod stdio;
