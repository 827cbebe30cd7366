//! Driving each language's toolchain to a `component.wasm`. Its own output is the progress.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{Language, Project};
use crate::platform;

const TARGET: &str = "wasm32-wasip2";
const RUST_FLAGS: &str = "CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS";

/// The script of the SDK with this name, for its interpreter.
fn script(project: &Project, name: &str, cache: &Path) -> Command {
    let (interpreter, ending) = match project.lang {
        Language::Python => (platform::PYTHON, "py"),
        _ => ("node", "mjs"),
    };
    let mut command = Command::new(interpreter);
    command.arg(project.sdk().join(name).with_extension(ending)).env("TOOLCELL_CACHE", cache);
    command
}

/// Makes a new project one around an existing server.
pub(crate) fn wrap(project: &Project, server: &str, arguments: &[String], cache: &Path) -> Result<()> {
    run(project, script(project, "wrap", cache).arg(server).args(arguments))
}

pub(crate) fn build(project: &Project, cache: &Path) -> Result<()> {
    match project.lang {
        Language::Rust => build_rust(project),
        Language::Python | Language::Typescript | Language::Javascript => {
            run(project, &mut script(project, "build", cache))
        }
        Language::Go => build_go(project),
        Language::C => {
            write_c_bindings(&project.folder.join("build/bindings"))?;
            run(project, Command::new("make").arg(format!("SDK={}", project.sdk().display())))
        }
    }
}

fn how_to_install(program: &str) -> &'static str {
    match (program, env::consts::OS) {
        ("cargo" | "rustc", "windows") => "winget install Rustlang.Rustup",
        ("cargo" | "rustc", _) => "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh",
        ("node", "macos") => "brew install node",
        ("node", "windows") => "winget install OpenJS.NodeJS.LTS",
        ("node", _) => "sudo apt-get install nodejs npm",
        ("go", "macos") => "brew install go",
        ("go", "windows") => "winget install GoLang.Go",
        ("go", _) => "sudo apt-get install golang-go",
        ("make", "macos") => "xcode-select --install",
        ("make", "windows") => "winget install ezwinports.make",
        ("make", _) => "sudo apt-get install make",
        (_, "macos") => "brew install python",
        (_, "windows") => "winget install Python.Python.3.13",
        _ => "sudo apt-get install python3 python3-venv",
    }
}

/// Runs a tool in the project's folder, and returns its stdout if that was piped.
fn output(project: &Project, command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.current_dir(&project.folder).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("`{program}` is not installed\nhelp: run `{}`", how_to_install(&program)),
        _ => anyhow!("cannot run `{program}`: {error}"),
    })?;
    ensure!(output.status.success(), "the build failed; `{program}` says why above");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn run(project: &Project, command: &mut Command) -> Result<()> {
    output(project, command.stdout(io::stderr())).map(drop)
}

fn build_rust(project: &Project) -> Result<()> {
    // Crates such as memchr are several times as fast with SIMD.
    let mut flags = format!("-Ctarget-feature=+simd128 {}", env::var(RUST_FLAGS).unwrap_or_default());
    let std = output(
        project,
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).args(flags.split_whitespace()),
    )?;
    ensure!(
        Path::new(std.trim()).is_dir(),
        "Rust's {TARGET} target is not installed\nhelp: run `rustup target add {TARGET}`"
    );
    // A built guest should not hold its author's user name. These flags are split at spaces.
    if let Some(user) =
        env::home_dir().and_then(|user| user.to_str().filter(|user| !user.contains(' ')).map(String::from))
    {
        flags += &format!(" --remap-path-prefix={user}=~");
    }
    let mut cargo = Command::new("cargo");
    cargo
        .args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"])
        .env(RUST_FLAGS, flags);
    let messages = output(project, &mut cargo)?;
    let files = messages
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned());
    let wasm = files.flatten().find_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from));
    let wasm = wasm.context("cargo built no .wasm\nhelp: put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    Ok(platform::write_atomically(&project.component(), &fs::read(wasm)?)?)
}

fn build_go(project: &Project) -> Result<()> {
    const MODULE: &str = "build/module.wasm";
    let mut go = Command::new("go");
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-o", MODULE, "."])
        .env("GOOS", "wasip1")
        .env("GOARCH", "wasm");
    run(project, &mut go)?;
    let module = fs::read(project.folder.join(MODULE))?;
    let component = super::go::component_of(module, &project.folder.join(project.sdk()).join("world"))?;
    Ok(platform::write_atomically(&project.component(), &component)?)
}

fn write_c_bindings(folder: &Path) -> Result<()> {
    let mut wit = wit_bindgen_core::wit_parser::Resolve::default();
    let package = wit.push_source("capability.wit", include_str!("../../wit/capability.wit"))?;
    let world = wit.select_world(&[package], Some("capability"))?;
    let mut files = wit_bindgen_core::Files::default();
    wit_bindgen_c::Opts::default().build().generate(&mut wit, world, &mut files)?;
    fs::create_dir_all(folder)?;
    // A file that is left alone keeps its time, so that make does not build it again.
    for (name, bytes) in
        files.iter().filter(|(name, bytes)| !fs::read(folder.join(name)).is_ok_and(|old| old == *bytes))
    {
        fs::write(folder.join(name), bytes)?;
    }
    Ok(())
}
