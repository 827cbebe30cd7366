//! The tools of the behaviour suite that every language's SDK must pass.

use std::hash::{BuildHasher, RandomState};

use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::{Failure, Need, Result, caller, capability, http, keyvalue, progress, tool};

/// Returns its text.
#[tool(query)]
fn echo(text: String) -> String {
    text
}

/// Fails with a code.
#[tool(query)]
fn fail(code: String) -> Result<()> {
    Err(Failure::new(code, "it failed on request"))
}

/// Panics.
#[tool(query)]
fn crash() {
    panic!("it crashed on request");
}

/// Reports each step.
#[tool(job)]
fn count(steps: u32) -> &'static str {
    (1..=steps).for_each(|done| progress(done.into(), Some(steps.into()), None));
    "done"
}

#[derive(Serialize, JsonSchema)]
struct Random {
    value: f64,
}

/// Returns a number from the standard library's only source of randomness.
#[tool(query)]
fn random() -> Random {
    Random { value: RandomState::new().hash_one(0) as f64 / u64::MAX as f64 }
}

/// Reads a file.
#[tool(query)]
fn read_file(path: String) -> Result<String> {
    Ok(std::fs::read_to_string(path)?)
}

/// Writes a file.
#[tool(action)]
fn write_file(path: String, text: String) -> std::io::Result<()> {
    std::fs::write(path, text)
}

#[derive(Serialize, JsonSchema)]
struct Fetched {
    status: u16,
    body: String,
}

/// Sends a request.
#[tool(action)]
fn fetch(url: String, method: Option<String>) -> Result<Fetched> {
    let method = method.unwrap_or_else(|| "GET".into());
    let response = http::Request::new(&method, &url).body(if method == "POST" { "sent" } else { "" }).send()?;
    Ok(Fetched { status: response.status, body: response.text() })
}

#[derive(Serialize, JsonSchema)]
struct Bodies {
    bodies: Vec<String>,
}

/// Sends all requests at once.
#[tool(query)]
fn fetch_all(urls: Vec<String>) -> Result<Bodies> {
    let sent = urls.iter().map(|url| http::Request::new("GET", url).start()).collect::<Result<Vec<_>>>()?;
    Ok(Bodies { bodies: sent.into_iter().map(|pending| Ok(pending.wait()?.text())).collect::<Result<_>>()? })
}

/// Tells an instant's time in a zone.
#[tool(query)]
fn local_time(instant: String, zone: String) -> Result<String> {
    Ok(instant.parse::<jiff::Timestamp>()?.in_tz(&zone)?.strftime("%Y-%m-%d %H:%M").to_string())
}

#[derive(Serialize, JsonSchema)]
struct Scratch {
    before: usize,
    text: String,
}

/// Keeps a text in a temporary file.
#[tool(query)]
fn scratch(text: String) -> Result<Scratch> {
    let before = std::fs::read_dir("/tmp")?.count();
    std::fs::write("/tmp/text", text)?;
    Ok(Scratch { before, text: std::fs::read_to_string("/tmp/text")? })
}

/// Makes a temporary file of this size.
#[tool(query)]
fn fill_scratch(bytes: u64) -> std::io::Result<()> {
    std::fs::File::create("/tmp/large")?.set_len(bytes)
}

/// Reads a variable.
#[tool(query)]
fn env(name: String) -> String {
    std::env::var(name).unwrap_or_default()
}

#[derive(Serialize, JsonSchema)]
struct Who {
    account: Option<String>,
    tenant: Option<String>,
}

/// Says who calls.
#[tool(query)]
fn whoami() -> Who {
    Who { account: caller().account, tenant: caller().tenant }
}

#[derive(Serialize, JsonSchema)]
struct Count {
    count: u64,
}

/// Adds one to a key.
#[tool(action)]
fn increment(key: String) -> Result<Count> {
    let keys = keyvalue::open("")?;
    let count = keys.get(&key)?.unwrap_or(0) + 1;
    keys.set(&key, &count).map(|()| Count { count })
}

capability! {
    description: "The behaviour suite.",
    tools: [echo, fail, crash, count, random, read_file, write_file, fetch, fetch_all, local_time, scratch, fill_scratch, env, whoami, increment],
    needs: [Need::scratch()],
}
