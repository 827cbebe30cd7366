//! The tools that the benchmark calls.

mod compute;

use toolcell_guest::{Result, capability, http, tool};

/// Returns its text.
#[tool(query)]
fn echo(text: String) -> String {
    text
}

/// Returns its text. As an action, it is on disk before it runs and before it is answered.
#[tool(action)]
fn act(text: String) -> String {
    text
}

/// Returns the body at a URL.
#[tool(query)]
fn fetch(url: String) -> Result<String> {
    Ok(http::Request::new("GET", &url).send()?.text())
}

/// Sorts pseudo-random numbers, and returns a checksum.
#[tool(query)]
fn sort(count: u32) -> String {
    compute::sort_and_sum(count).to_string()
}

capability! { description: "Tools to measure", tools: [echo, act, fetch, sort] }
