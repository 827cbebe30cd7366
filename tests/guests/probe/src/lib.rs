//! A guest that does what a test tells it to, however badly. `query`, `action`, `job` and `destroy`
//! take the same list of steps, and return what the last one gave.

use std::hint::black_box;
use std::io::{Seek, SeekFrom, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_guest::{Failure, Need, Output, Result, caller, capability, http, keyvalue, progress, tool};
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Spin,
    /// Loops on work that is slow and costs next to no fuel.
    SpinOnHost,
    Sleep(u64),
    Allocate(usize),
    Recurse,
    Panic(String),
    Exit,
    Fail(String),
    Print(String, usize),
    Repeat(usize),
    Progress(u32, u64),
    Random,
    Caller,
    Env,
    Residue,
    Read(String),
    Write(String, usize),
    WriteAt(String, u64),
    Append(String, String),
    Resize(String, u64),
    MakeFiles(String, usize),
    HoldOpen(String),
    /// Keeps a file open this many times, or as often as it may, and returns how often that was.
    Hoard(String, usize),
    /// Keeps this many MiB.
    Keep(usize),
    Delete(String),
    MakeFolder(String),
    RemoveFolder(String),
    /// Returns whether it is a folder, and a file's size.
    Stat(String),
    SetTime(String),
    /// Writes the time and a random number, and returns them.
    Stamp(String),
    /// Takes each step whatever came of the last, and returns all that they gave.
    Each(Vec<Step>),
    List(String),
    /// Opens a folder below the first one, and makes a file below that.
    CreateBelow(String, String),
    Rename(String, String),
    HardLink(String, String),
    Symlink(String, String),
    /// Opens a path below the first folder, with no libc in between.
    OpenRaw(String),
    Socket(u16),
    Http(String, String, Vec<(String, String)>),
    Get(String),
    Set(String, String),
    Increment(String),
    Keys,
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn take(step: Step) -> Result<Value> {
    let refused = |error| Failure::new("denied", format!("{error:?}"));
    match step {
        Step::Spin => while black_box(true) {},
        Step::SpinOnHost => while !wasip2::random::random::get_random_bytes(1 << 20).is_empty() {},
        Step::Sleep(ms) => std::thread::sleep(Duration::from_millis(ms)),
        Step::Allocate(mib) => drop(black_box(vec![1_u8; mib << 20])),
        Step::Recurse => return Ok(recurse(0).into()),
        Step::Panic(message) => panic!("{message}"),
        Step::Exit => std::process::exit(0),
        Step::Fail(code) => {
            return Err(Failure::new(code, "it failed on request").retryable().details(json!({"n": 1})));
        }
        Step::Print(text, times) => (0..times).for_each(|_| println!("{text}")),
        Step::Repeat(bytes) => return Ok("x".repeat(bytes).into()),
        Step::Progress(steps, ms) => (1..=steps).for_each(|done| {
            progress(done.into(), Some(steps.into()), Some("working"));
            std::thread::sleep(Duration::from_millis(ms));
        }),
        Step::Random => return Ok(wasip2::random::random::get_random_u64().to_string().into()),
        Step::Caller => {
            let caller = caller();
            return Ok(json!([caller.account, caller.tenant, caller.scopes, caller.request_id]));
        }
        Step::Env => return Ok(env::vars().collect()),
        Step::Residue => return Ok(residue().into()),
        Step::Read(path) => return Ok(fs::read_to_string(path)?.into()),
        Step::Write(path, bytes) => {
            let (mut file, block) = (fs::File::create(path)?, vec![b'x'; 1 << 16]);
            (0..bytes).step_by(block.len()).try_for_each(|at| file.write_all(&block[..block.len().min(bytes - at)]))?;
        }
        Step::WriteAt(path, offset) => {
            let mut file = fs::File::create(path)?;
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(b"x")?;
        }
        Step::Append(path, text) => {
            fs::File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())?
        }
        Step::Resize(path, size) => fs::File::create(path)?.set_len(size)?,
        Step::MakeFiles(prefix, count) => (0..count).try_for_each(|n| fs::write(format!("{prefix}{n}"), ""))?,
        Step::HoldOpen(path) => loop {
            std::mem::forget(fs::File::open(&path)?);
        },
        Step::Hoard(path, most) => {
            return Ok((0..most).map_while(|_| fs::File::open(&path).ok()).map(std::mem::forget).count().into());
        }
        Step::Keep(mib) => std::mem::forget(black_box(vec![1_u8; mib << 20])),
        Step::Delete(path) => fs::remove_file(path)?,
        Step::MakeFolder(path) => fs::create_dir(path)?,
        Step::RemoveFolder(path) => fs::remove_dir(path)?,
        Step::Stat(path) => {
            let found = fs::metadata(path)?;
            return Ok(json!([found.is_dir(), found.is_file().then_some(found.len())]));
        }
        Step::SetTime(path) => fs::File::options().write(true).open(path)?.set_modified(UNIX_EPOCH)?,
        Step::Stamp(path) => {
            let stamp = format!("{:?} {}\n", SystemTime::now(), wasip2::random::random::get_random_u64());
            fs::write(path, &stamp)?;
            return Ok(stamp.into());
        }
        Step::Each(steps) => {
            return Ok(steps
                .into_iter()
                .map(|step| take(step).unwrap_or_else(|failure| format!("{failure:?}").into()))
                .collect());
        }
        Step::List(path) => {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            return Ok(json!(names.collect::<Result<std::collections::BTreeSet<_>>>()?));
        }
        Step::CreateBelow(folder, path) => {
            let follow = PathFlags::SYMLINK_FOLLOW;
            let folder = get_directories()[0].0.open_at(follow, &folder, OpenFlags::empty(), DescriptorFlags::READ);
            folder
                .and_then(|folder| folder.open_at(follow, &path, OpenFlags::CREATE, DescriptorFlags::WRITE))
                .map_err(refused)?;
        }
        Step::Rename(from, to) => fs::rename(from, to)?,
        Step::HardLink(from, to) => fs::hard_link(from, to)?,
        Step::Symlink(target, path) => get_directories()[0].0.symlink_at(&target, &path).map_err(refused)?,
        Step::OpenRaw(path) => {
            get_directories()[0]
                .0
                .open_at(PathFlags::SYMLINK_FOLLOW, &path, OpenFlags::empty(), DescriptorFlags::READ)
                .map_err(refused)?;
        }
        Step::Socket(port) => drop(std::net::TcpStream::connect(("127.0.0.1", port))?),
        Step::Http(method, url, headers) => {
            let request = headers
                .iter()
                .fold(http::Request::new(&method, &url), |request, (name, value)| request.header(name, value));
            let response = request.body(if method == "POST" { "sent" } else { "" }).send()?;
            return Ok(json!({"status": response.status, "body": response.text(), "headers": response.headers}));
        }
        Step::Get(key) => return Ok(keyvalue::open("")?.get(&key)?.unwrap_or_default()),
        Step::Set(key, value) => keyvalue::open("")?.set(&key, &value)?,
        Step::Increment(key) => {
            let keys = keyvalue::open("")?;
            let count = keys.get::<u64>(&key)?.unwrap_or(0) + 1;
            return keys.set(&key, &count).map(|()| count.into());
        }
        Step::Keys => return Ok(keyvalue::open("")?.keys()?.into()),
    }
    Ok(Value::Null)
}

/// Counts the bytes that an earlier call left in new pages and in a static, then dirties them all.
fn residue() -> usize {
    static MARK: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    const PAGES: usize = 64;
    let start = std::arch::wasm32::memory_grow(0, PAGES) << 16;
    // SAFETY: these pages were just added, and nothing else knows of them.
    let fresh = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, PAGES << 16) };
    let left = black_box(&*fresh).iter().filter(|byte| **byte != 0).count();
    black_box(fresh).fill(0xaa);
    left + MARK.fetch_add(1, std::sync::atomic::Ordering::SeqCst)
}

#[derive(serde::Serialize, JsonSchema)]
struct Last {
    value: Value,
}

fn run(steps: Vec<Value>) -> Result<Last> {
    steps
        .into_iter()
        .try_fold(Last { value: Value::Null }, |_, step| Ok(Last { value: take(serde_json::from_value(step)?)? }))
}

/// Takes steps as a query.
#[tool(query)]
fn query(steps: Vec<Value>) -> Result<Last> {
    run(steps)
}

/// Takes steps as an action.
#[tool(action)]
fn action(steps: Vec<Value>) -> Result<Last> {
    run(steps)
}

/// Takes steps as a job.
#[tool(job)]
fn job(steps: Vec<Value>) -> Result<Last> {
    run(steps)
}

/// Takes steps as a destructive action.
#[tool(action, destructive, record = "Destroy with {steps}")]
fn destroy(steps: Vec<Value>) -> Result<Last> {
    run(steps)
}

/// Returns its text.
#[tool(query, title = "Echo")]
fn echo(#[serde(default)] text: String) -> String {
    text
}

/// Returns text, an image and a link.
#[tool(query)]
fn picture() -> Output {
    let link = json!({"type": "resource_link", "uri": "file:///dot.png", "name": "dot"});
    Output::new().text("a dot").image("image/png", b"\x89PNG".into()).block(&link)
}

capability! {
    description: "Does as it is told.",
    tools: [query, action, job, destroy, echo, picture],
    needs: [
        Need::write("/data", "scratch files"),
        Need::url("https://api.shop.test/v1/", "orders").methods(&["GET", "POST"]).header("Authorization", "Bearer ${TOKEN}"),
        Need::secret("HOME", "signing"),
        Need::keyvalue("counters"),
    ],
}
