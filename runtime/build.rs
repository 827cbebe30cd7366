//! Lists the SDKs' and the console's files, so that the binary can carry them and needs no download.

use std::fmt::Write as _;
use std::path::Path;
use std::{env, fs, io};

const LEFT_OUT: [&str; 5] = ["node_modules", "__pycache__", "target", "build", "component.wasm"];

fn list(folder: &Path, prefix: &str, table: &mut String) -> io::Result<()> {
    let mut names: Vec<String> =
        fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    for name in names.iter().filter(|name| !LEFT_OUT.contains(&name.as_str()) && !name.starts_with('.')) {
        let (path, listed) = (folder.join(name), format!("{prefix}{name}"));
        if path.is_dir() {
            list(&path, &format!("{listed}/"), table)?;
        } else {
            let _ = writeln!(table, "({listed:?}, include_bytes!({path:?})),");
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["sdk", "console"] {
        let mut table = String::new();
        list(&Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("assets").join(name), "", &mut table)?;
        fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{name}_files.rs")), format!("&[{table}]"))?;
        io::Write::write_all(&mut io::stdout(), format!("cargo::rerun-if-changed=assets/{name}\n").as_bytes())?;
    }
    Ok(())
}
