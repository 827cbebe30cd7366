//! The jobs that the benchmark measures beside echo.

mod compute;

use toolcell_guest::{Result, capability, http, tool};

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

capability! { description: "Tools to measure", tools: [fetch, sort] }
